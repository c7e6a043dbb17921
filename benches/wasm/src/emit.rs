//! The back end of a simple compiler, which writes Wasm text.
//!
//! Scalars live in locals. Records live in linear memory, a function's own on the shadow stack.
//! Each use of a field is a load, and each assignment a store. A record is copied with
//! `memory.copy` and cleared with `memory.fill`. Nothing is optimized.

use fastrand::Rng;
use std::fmt::{self, Write};
use std::ops;

/// Static data starts here, and the shadow stack grows down from here.
pub(crate) const DATA: u32 = 1 << 16;

/// An expression; an `i32` unless it is a reference.
#[derive(Clone, Debug)]
pub(crate) struct Expr(pub String);

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<u32> for Expr {
    fn from(value: u32) -> Self {
        Self(format!("(i32.const {value})"))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $opcode:literal,)*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.op($opcode, other)
            }
        }
    )*};
}

operators! {
    Add add "add", Sub sub "sub", Mul mul "mul", BitAnd bitand "and", BitOr bitor "or",
    BitXor bitxor "xor", Shl shl "shl", Shr shr "shr_u",
}

impl Expr {
    pub(crate) fn op(self, opcode: &str, other: impl Into<Self>) -> Self {
        Self(format!("(i32.{opcode} {self} {})", other.into()))
    }

    /// The `bytes` bytes at this address.
    pub(crate) fn deref(self, bytes: u32) -> Place {
        Place { address: self, offset: 0, bytes }
    }

    /// Some arithmetic on two values.
    pub(crate) fn mix(self, other: Self, rng: &mut Rng) -> Self {
        match rng.u8(..5) {
            0 => self + other,
            1 => self - other,
            2 => self ^ (other >> rng.u32(1..8)),
            3 => self * (rng.u32(3..200) | 1) + other,
            _ => self.op("rotl", rng.u32(1..31)) ^ other,
        }
    }
}

pub(crate) fn var(name: &str) -> Expr {
    Expr(format!("(local.get ${name})"))
}

pub(crate) fn call<const N: usize>(function: &str, args: [Expr; N]) -> Expr {
    Expr(format!("(call ${function} {})", args.map(|arg| arg.0).join(" ")))
}

/// A scalar or a record in linear memory.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    address: Expr,
    offset: u32,
    pub bytes: u32,
}

impl Place {
    pub(crate) fn field(&self, (offset, bytes): Field) -> Self {
        Self { address: self.address.clone(), offset: self.offset + offset, bytes }
    }

    pub(crate) fn address(&self) -> Expr {
        if self.offset == 0 { self.address.clone() } else { self.address.clone() + self.offset }
    }

    pub(crate) fn get(&self) -> Expr {
        let width = if self.bytes == 4 { String::new() } else { format!("{}_u", self.bytes * 8) };
        Expr(format!("(i32.load{width} offset={} {})", self.offset, self.address))
    }
}

/// An offset and a size, in bytes.
pub(crate) type Field = (u32, u32);

/// A record type, laid out as C would.
pub(crate) struct Record {
    pub fields: Vec<Field>,
    pub bytes: u32,
}

impl Record {
    pub(crate) fn random(rng: &mut Rng, fields: usize) -> Self {
        let mut end = 0u32;
        let fields = (0..fields).map(|_| {
            let bytes = [1, 2, 4, 4, 4, 4][rng.usize(..6)];
            end = end.next_multiple_of(bytes) + bytes;
            (end - bytes, bytes)
        });
        Self { fields: fields.collect(), bytes: end.next_multiple_of(4) }
    }

    pub(crate) fn any_field(&self, rng: &mut Rng) -> Field {
        self.fields[rng.usize(..self.fields.len())]
    }

    /// Element `index` of the array at `start`.
    pub(crate) fn element(&self, start: u32, index: Expr) -> Place {
        (index * self.bytes + start).deref(self.bytes)
    }
}

/// A function's body, as it is written.
#[derive(Default)]
pub(crate) struct Body {
    locals: String,
    code: String,
    frame_bytes: u32,
}

impl Body {
    /// Adds a statement.
    pub(crate) fn push(&mut self, statement: impl fmt::Display) {
        writeln!(self.code, "  {statement}").expect("a string has room");
    }

    /// Declares a local, unless it exists.
    pub(crate) fn declare(&mut self, name: &str, ty: &str) {
        let declaration = format!("(local ${name} {ty})");
        if !self.locals.contains(&declaration) {
            self.locals += &declaration;
        }
    }

    /// Declares an `i32` local, and assigns to it.
    pub(crate) fn bind(&mut self, name: &str, value: impl Into<Expr>) {
        self.declare(name, "i32");
        self.assign(name, value);
    }

    pub(crate) fn assign(&mut self, name: &str, value: impl Into<Expr>) {
        self.push(format_args!("(local.set ${name} {})", value.into()));
    }

    /// A record in the frame.
    pub(crate) fn allocate(&mut self, bytes: u32) -> Place {
        self.frame_bytes += bytes;
        var("frame").deref(0).field((self.frame_bytes - bytes, bytes))
    }

    pub(crate) fn store(&mut self, place: &Place, value: impl Into<Expr>) {
        let Place { address, offset, bytes } = place;
        let width = if *bytes == 4 { String::new() } else { (bytes * 8).to_string() };
        self.push(format_args!("(i32.store{width} offset={offset} {address} {})", value.into()));
    }

    pub(crate) fn copy(&mut self, to: &Place, from: &Place) {
        let length = Expr::from(to.bytes);
        self.push(format_args!("(memory.copy {} {} {length})", to.address(), from.address()));
    }

    pub(crate) fn fill(&mut self, place: &Place, byte: impl Into<Expr>) {
        let length = Expr::from(place.bytes);
        self.push(format_args!("(memory.fill {} {} {length})", place.address(), byte.into()));
    }

    pub(crate) fn when(&mut self, condition: Expr, then: impl FnOnce(&mut Self)) {
        self.push(format_args!("(if {condition} (then"));
        then(self);
        self.push("))");
    }

    pub(crate) fn repeat_while(&mut self, condition: Expr, body: impl FnOnce(&mut Self)) {
        self.push(format_args!("(block (loop (br_if 1 (i32.eqz {condition}))"));
        body(self);
        self.push("(br 0)))");
    }

    /// `for counter in 0..count`.
    pub(crate) fn count(
        &mut self,
        counter: &str,
        count: impl Into<Expr>,
        body: impl FnOnce(&mut Self),
    ) {
        self.bind(counter, 0);
        self.repeat_while(var(counter).op("lt_u", count), |this| {
            body(this);
            this.assign(counter, var(counter) + 1);
        });
    }

    /// Folds a value into the local `sum`.
    pub(crate) fn accumulate(&mut self, value: Expr) {
        self.bind("sum", var("sum") * 31 + value);
    }
}

/// A module, as it is written.
#[derive(Default)]
pub(crate) struct Module(String);

impl Module {
    pub(crate) fn push(&mut self, item: impl fmt::Display) {
        writeln!(self.0, "{item}").expect("a string has room");
    }

    /// Adds a function with `i32` parameters and no result.
    pub(crate) fn procedure(&mut self, name: &str, params: &[&str], write: impl FnOnce(&mut Body)) {
        self.define(name, &i32_params(params), write);
    }

    /// Adds a function with `i32` parameters that returns its local `sum`.
    pub(crate) fn function(&mut self, name: &str, params: &[&str], write: impl FnOnce(&mut Body)) {
        self.define(name, &(i32_params(params) + "(result i32)"), |body| {
            write(body);
            body.push(var("sum"));
        });
    }

    /// Adds a function whose body leaves its results on the operand stack.
    pub(crate) fn define(&mut self, name: &str, signature: &str, write: impl FnOnce(&mut Body)) {
        let mut body = Body::default();
        write(&mut body);
        let Body { locals, mut code, frame_bytes } = body;
        if frame_bytes > 0 {
            let bytes = frame_bytes.next_multiple_of(16);
            let (start, end) = (Expr("(global.get $sp)".into()) - bytes, var("frame") + bytes);
            code = format!(
                "  (local $frame i32) (global.set $sp (local.tee $frame {start}))\n\
                 {code}  (global.set $sp {end})\n"
            );
        }
        self.push(format_args!("(func ${name} {signature} {locals}\n{code})"));
    }

    /// Puts bytes in memory.
    pub(crate) fn data(&mut self, address: u32, bytes: impl IntoIterator<Item = u8>) {
        let text: String = bytes.into_iter().map(|byte| format!("\\{byte:02x}")).collect();
        self.push(format_args!("(data {} \"{text}\")", Expr::from(address)));
    }

    /// The text of the module, which exports `main`.
    pub(crate) fn finish(self) -> String {
        format!(
            "(module\n(memory (export \"memory\") 64)\n(global $sp (mut i32) (i32.const {DATA}))\n\
             (export \"main\" (func $main))\n{})\n",
            self.0
        )
    }
}

fn i32_params(names: &[&str]) -> String {
    names.iter().map(|name| format!("(param ${name} i32) ")).collect()
}
