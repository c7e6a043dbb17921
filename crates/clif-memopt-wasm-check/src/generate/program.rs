//! Modules whose functions hit a few bytes again and again, through pointers that may overlap,
//! leave the memory or wrap. This file has their outline and control flow.

use crate::dice::Dice;
use crate::settings::{Checks, Settings};

/// Writes one module.
pub(super) struct Writer<'a, 'b> {
    pub dice: &'a mut Dice<'b>,
    /// The type of pointers: `i32` or `i64`.
    pub pointer: &'static str,
    pub memories: u32,
    pub has_gc: bool,
    /// The function being written, which may call those before it.
    function: u32,
    depth: u32,
}

pub(crate) fn memory_heavy(dice: &mut Dice<'_>, settings: &Settings) -> String {
    let pointer = if dice.one_in(5) { "i64" } else { "i32" };
    let (memories, has_gc) = (1 + u32::from(dice.one_in(6)), dice.one_in(4));
    let mut writer = Writer { dice, pointer, memories, has_gc, function: 0, depth: 0 };
    let mut text = format!(
        "(module (tag $error)\n(global $sp (mut {pointer}) ({pointer}.const 2048))\n\
         (global $g0 (export \"g0\") (mut i64) (i64.const 1))\n\
         (global $g1 (mut i64) (i64.const 2))\n\
         (func (export \"g1\") (result i64) (global.get $g1))\n"
    );
    if has_gc {
        text += super::objects::TYPES;
    }
    for memory in 0..memories {
        text += &writer.memory(memory, settings.checks == Checks::GuardPages);
    }
    for function in 0..writer.dice.between(1..=3) {
        writer.function = function;
        text += &writer.body();
    }
    text + ")\n"
}

impl Writer<'_, '_> {
    fn memory(&mut self, index: u32, may_share: bool) -> String {
        let (p, name) = (self.pointer, format!("$m{index}"));
        let shared = if may_share { "1 3 shared" } else { "1" };
        let limits = self.dice.pick(&["1", "1", "1", "1 1", "1 3", "0", shared]);
        let mut text = format!("(memory {name} {p} {limits})\n");
        if limits == "0" {
            text += &format!(
                "(func (export \"allocate{index}\") (if ({p}.eqz (memory.size {name}))\n\
                 (then (drop (memory.grow {name} ({p}.const 1))))))\n"
            );
        } else {
            let noise: String =
                (0..96u32).map(|at| format!("\\{:02x}", (at * 151 + 7) % 256)).collect();
            for start in [240, 500, 65536 - 96] {
                text += &format!("(data (memory {name}) ({p}.const {start}) \"{noise}\")\n");
            }
        }
        if !self.dice.one_in(4) {
            return text + &format!("(export \"m{index}\" (memory {name}))\n");
        }
        // A private memory has a region of its own, and shows only through code.
        text + &format!(
            "(func (export \"sum{index}\") (result i64) (local $at {p}) (local $sum i64)\n\
             (loop (local.set $sum (i64.add (i64.mul (local.get $sum) (i64.const 31))\n\
             (i64.load {name} (local.get $at))))\n\
             (br_if 0 ({p}.ne (local.tee $at ({p}.add (local.get $at) ({p}.const 8))) ({p}.const 65536))))\n\
             (local.get $sum))\n"
        )
    }

    fn body(&mut self) -> String {
        let (p, index) = (self.pointer, self.function);
        let objects = if self.has_gc { super::objects::PROLOGUE } else { "" };
        let statements = self.block(14);
        format!(
            "(func $f{index} (export \"f{index}\") (param $p0 {p}) (param $p1 {p}) (param $p2 {p}) (result i64)\n\
             (local $frame {p}) (local $x0 i64) (local $x1 i64) (local $x2 i64)\n\
             (local $i1 i32) (local $i2 i32) (local $i3 i32) {objects}\n\
             (global.set $sp (local.tee $frame ({p}.sub (global.get $sp) ({p}.const 64))))\n\
             (block $leave {statements})\n\
             (global.set $sp ({p}.add (local.get $frame) ({p}.const 64)))\n\
             (i64.add (i64.xor (local.get $x0) (i64.rotl (local.get $x1) (i64.const 21))) (local.get $x2)))\n"
        )
    }

    fn block(&mut self, most: u32) -> String {
        (0..self.dice.between(1..=most)).map(|_| format!("\n{}", self.statement())).collect()
    }

    fn statement(&mut self) -> String {
        match self.dice.between(0..=31) {
            0..=16 => self.linear_statement(),
            17..=21 if self.has_gc => self.object_statement(),
            17..=21 => {
                let value = self.value(2);
                self.assign(&value)
            }
            22 => format!("(global.set $g{} {})", self.dice.between(0..=1), self.value(1)),
            23 | 24 if self.function > 0 => self.call(),
            25 => self.rare_exit(),
            _ if self.depth < 3 => {
                self.depth += 1;
                let nested = self.nested();
                self.depth -= 1;
                nested
            }
            _ => self.linear_statement(),
        }
    }

    fn nested(&mut self) -> String {
        let (counter, first) = (format!("$i{}", self.depth), self.block(6));
        let count = format!("(local.tee {counter} (i32.add (local.get {counter}) (i32.const 1)))");
        let (reset, trips) =
            (format!("(local.set {counter} (i32.const 0))"), self.dice.between(1..=4));
        match self.dice.between(0..=7) {
            0 => format!("(if {} (then {first}))", self.condition()),
            1 | 2 => format!("(if {} (then {first}) (else {}))", self.condition(), self.block(4)),
            3 | 4 => {
                format!("{reset} (loop {first} (br_if 0 (i32.lt_u {count} (i32.const {trips}))))")
            }
            5 => format!(
                "{reset} (block (loop (br_if 1 (i32.ge_u {count} (i32.const {trips}))) {first}\n\
                 (br_if 1 {}) {} (br 0)))",
                self.condition(),
                self.block(2)
            ),
            6 => format!(
                "(block (block (block (br_table 0 1 2 (i32.and (i32.wrap_i64 {}) (i32.const 3))))\n\
                 {first} (br_if 1 {})) {})",
                self.value(1),
                self.condition(),
                self.block(3)
            ),
            _ if self.has_gc => format!("(block (try_table (catch_all 0) {first}))"),
            _ => first,
        }
    }

    /// A way out of the function, or a trap, that most runs pass by.
    fn rare_exit(&mut self) -> String {
        let rarely = format!("(i64.eq (i64.and {} (i64.const 7)) (i64.const 5))", self.value(1));
        match self.dice.between(0..=3) {
            0 => format!("(br_if $leave {rarely})"),
            1 => format!("(if {rarely} (then unreachable))"),
            2 if self.has_gc => format!("(if {rarely} (then (throw $error)))"),
            _ => self.assign(&format!(
                "(i64.div_u (i64.const 9) (i64.extend_i32_u (i32.eqz {rarely})))"
            )),
        }
    }

    fn call(&mut self) -> String {
        let callee = self.dice.between(0..=self.function - 1);
        let call = format!("$f{callee} {} {} {}", self.address(), self.address(), self.address());
        if self.dice.one_in(12) {
            format!("(return_call {call})")
        } else {
            self.assign(&format!("(call {call})"))
        }
    }

    /// Folds a value into a local, so that no load goes unnoticed.
    pub(super) fn assign(&mut self, value: &str) -> String {
        let local = self.dice.between(0..=2);
        format!(
            "(local.set $x{local} (i64.add (i64.mul (local.get $x{local}) (i64.const 33)) {value}))"
        )
    }

    fn condition(&mut self) -> String {
        format!("(i64.eqz (i64.and {} (i64.const {})))", self.value(1), self.dice.pick(&[1, 2, 3]))
    }

    /// An `i64` expression.
    pub(super) fn value(&mut self, depth: u32) -> String {
        match self.dice.between(0..=9) {
            0 | 1 => format!("(local.get $x{})", self.dice.between(0..=2)),
            2 | 3 => format!(
                "(i64.const {})",
                self.dice.pick(&[0, 1, -1, 0x80, 260, 0x0102_0304_8506_0788_i64])
            ),
            4 => format!("(global.get $g{})", self.dice.between(0..=1)),
            5 | 6 if depth > 0 => {
                let operator = self.dice.pick(&["add", "xor", "mul", "shr_u"]);
                format!("(i64.{operator} {} {})", self.value(depth - 1), self.value(depth - 1))
            }
            _ => self.load(),
        }
    }
}
