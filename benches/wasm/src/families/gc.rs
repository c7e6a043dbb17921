//! Lists of GC objects that are built, mapped and folded.

use super::write_main;
use crate::emit::{Body, Expr, Module, call, var};
use fastrand::Rng;

/// A struct type: a link to the next node, then `fields` mutable integers.
struct Node {
    ty: String,
    fields: u32,
}

pub(super) fn write(module: &mut Module, rng: &mut Rng, scale: u32) {
    let (kinds, length) = (2 * scale, 64 * scale.isqrt());
    for kind in 0..kinds {
        let node = Node { ty: format!("$node{kind}"), fields: rng.u32(2..=6) };
        let (ty, fields) = (&node.ty, "(field (mut i32)) ".repeat(node.fields as usize));
        module.push(format_args!("(type {ty} (struct (field (ref null {ty})) {fields}))"));
        module.function(&format!("work{kind}"), &["seed"], |body| node.work(body, rng, length));
    }
    write_main(module, 64 / scale / scale.isqrt(), |body| {
        (0..kinds).for_each(|kind| body.accumulate(call(&format!("work{kind}"), [var("sum")])));
    });
}

impl Node {
    fn work(&self, body: &mut Body, rng: &mut Rng, length: u32) {
        let ty = &self.ty;
        for name in ["list", "mapped", "total", "node"] {
            body.declare(name, &format!("(ref null {ty})"));
        }
        // A constructor allocates a blank object, and then assigns to its fields.
        body.count("i", length, |body| {
            body.assign("node", self.construct(var("list"), (0..self.fields).map(|_| 0.into())));
            for field in 1..=self.fields {
                self.set(body, "node", field, var("seed").mix(var("i"), rng));
            }
            body.assign("list", var("node"));
        });
        self.for_each(body, "list", |body| {
            let values = (1..=self.fields).map(|field| {
                self.get("node", field).mix(self.get("node", rng.u32(1..=self.fields)), rng)
            });
            body.assign("mapped", self.construct(var("mapped"), values));
        });
        body.assign("total", Expr(format!("(struct.new_default {ty})")));
        self.for_each(body, "mapped", |body| {
            for field in 1..=self.fields {
                self.set(
                    body,
                    "total",
                    field,
                    self.get("total", field).mix(self.get("node", field), rng),
                );
            }
        });
        (1..=self.fields).for_each(|field| body.accumulate(self.get("total", field)));
    }

    fn construct(&self, next: Expr, values: impl Iterator<Item = Expr>) -> Expr {
        let values: String = values.map(|value| value.0).collect();
        Expr(format!("(struct.new {} {next} {values})", self.ty))
    }

    fn get(&self, object: &str, field: u32) -> Expr {
        Expr(format!("(struct.get {} {field} {})", self.ty, var(object)))
    }

    fn set(&self, body: &mut Body, object: &str, field: u32, value: Expr) {
        body.push(format_args!("(struct.set {} {field} {} {value})", self.ty, var(object)));
    }

    /// Visits each node of a list, in the local `node`.
    fn for_each(&self, body: &mut Body, list: &str, visit: impl FnOnce(&mut Body)) {
        body.assign("node", var(list));
        body.repeat_while(Expr(format!("(i32.eqz (ref.is_null {}))", var("node"))), |body| {
            visit(body);
            body.assign("node", self.get("node", 0));
        });
    }
}
