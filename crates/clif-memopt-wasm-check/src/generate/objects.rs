//! Accesses to GC objects.

use super::program::Writer;

pub(super) const TYPES: &str = "\
    (type $node (struct (field (mut i64)) (field (mut i32)) (field (mut i8)) (field (mut i8))\n\
    (field (mut (ref null $node)))))\n\
    (type $bytes (array (mut i8)))\n\
    (table $numbers 4 i31ref)\n\
    (func (export \"number\") (result i32) (i31.get_u (table.get $numbers (i32.const 1))))\n\
    (global $root (mut (ref null $node)) (ref.null $node))\n";

/// Two nodes, which may become one or null, and an array.
pub(super) const PROLOGUE: &str = "\
    (local $n0 (ref null $node)) (local $n1 (ref null $node)) (local $array (ref null $bytes))\n\
    (local.set $n0 (struct.new_default $node)) (local.set $n1 (struct.new_default $node))\n\
    (local.set $array (array.new_default $bytes (i32.const 12)))";

impl Writer<'_, '_> {
    pub(super) fn object_statement(&mut self) -> String {
        let [local, other] = [(); 2].map(|()| format!("$n{}", self.dice.between(0..=1)));
        let (node, other) = (format!("(local.get {local})"), format!("(local.get {other})"));
        let (value, field) = (self.value(0), self.dice.between(1..=3));
        let narrow = format!("(i32.wrap_i64 {value})");
        let element =
            format!("(local.get $array) (i32.const {})", self.dice.pick(&[0, 1, 2, 3, 0, 1, 11]));
        let get = if field == 1 { "struct.get" } else { "struct.get_s" };
        match self.dice.between(0..=18) {
            0 => format!("(struct.set $node 0 {node} {value})"),
            1 | 2 => format!("(struct.set $node {field} {node} {narrow})"),
            3 => self.assign(&format!("(struct.get $node 0 {node})")),
            4 | 5 => self.assign(&format!("(i64.extend_i32_s ({get} $node {field} {node}))")),
            6 | 7 => format!(
                "(local.set {local} (struct.new $node {value} (i32.const 5) (i32.const 6) {narrow} {other}))"
            ),
            8 => format!("(struct.set $node 4 {node} {other})"),
            9 => {
                let next =
                    self.dice.pick(&["(struct.get $node 4 (local.get $n0))", "(global.get $root)"]);
                format!("(block (local.set {local} (br_on_null 0 {next})))")
            }
            10 => format!("(local.set {local} {other}) (global.set $root {other})"),
            11 => format!("(array.set $bytes {element} {narrow})"),
            12 => self.assign(&format!("(i64.extend_i32_u (array.get_u $bytes {element}))")),
            13 => format!(
                "(local.set $array (array.new_fixed $bytes 4 {narrow} (i32.const 1) (i32.const 2) {narrow})) {}",
                self.assign("(i64.extend_i32_u (array.len (local.get $array)))")
            ),
            14 => format!("(array.fill $bytes {element} {narrow} (i32.const 2))"),
            15 => format!(
                "(array.copy $bytes $bytes (local.get $array) (i32.const 1) {element} (i32.const 3))"
            ),
            16 => format!("(table.set $numbers (i32.const {field}) (ref.i31 {narrow}))"),
            17 => format!(
                "(table.copy $numbers $numbers (i32.const 1) (i32.const {field}) (i32.and {narrow} (i32.const 1)))"
            ),
            // Enough garbage to start a collection now and then.
            _ => "(drop (array.new_default $bytes (i32.const 9000)))".into(),
        }
    }
}
