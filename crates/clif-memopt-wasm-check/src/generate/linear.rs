//! Accesses to linear memory.

use super::program::Writer;

/// A memory and an index into it.
struct Target {
    memory: String,
    index: String,
}

impl Target {
    fn access(&self, opcode: &str, offset: u32, operands: &str) -> String {
        format!("({opcode} {} offset={offset} {} {operands})", self.memory, self.index)
    }
}

impl Writer<'_, '_> {
    pub(super) fn linear_statement(&mut self) -> String {
        let (target, offset, p) = (self.target(), self.offset(), self.pointer);
        match self.dice.between(0..=23) {
            0..=7 => self.store(&target, offset),
            8 | 9 => self.run_of_stores(&target, offset),
            10 => self.split_into_bytes(&target, offset),
            11 => self.join_bytes(&target, offset),
            12 | 13 => {
                let (old, step) = (target.access("i32.load", offset, ""), self.dice.between(1..=8));
                target.access("i32.store", offset, &format!("(i32.add {old} (i32.const {step}))"))
            }
            14 => {
                let ty = self.dice.pick(&["i32", "i64", "v128", "f64"]);
                let value = self.target().access(&format!("{ty}.load"), self.offset(), "");
                target.access(&format!("{ty}.store"), offset, &value)
            }
            15 | 16 => {
                let byte = format!("(i32.wrap_i64 {})", self.value(0));
                let byte = if self.dice.one_in(2) {
                    &byte
                } else {
                    self.dice.pick(&["(i32.const 0)", "(i32.const 421)"])
                };
                format!("(memory.fill {} {} {byte} {})", target.memory, target.index, self.length())
            }
            17 | 18 => {
                let (Target { memory, index }, from) = (target, self.target());
                format!(
                    "(memory.copy {memory} {} {index} {} {})",
                    from.memory,
                    from.index,
                    self.length()
                )
            }
            19 => format!("(drop {})", self.load()),
            20 | 21 => format!("(local.set $p{} {})", self.dice.between(0..=2), self.address()),
            22 => {
                let opcode = self.dice.pick(&["i64.atomic.rmw8.add_u", "i64.atomic.rmw32.xchg_u"]);
                self.assign(&target.access(opcode, offset & !3, "(i64.const 3)"))
            }
            _ if self.dice.one_in(3) => {
                format!("(drop (memory.grow {} ({p}.const 1)))", target.memory)
            }
            _ => self.store(&target, offset),
        }
    }

    /// An `i64` expression.
    pub(super) fn load(&mut self) -> String {
        let (target, offset) = (self.target(), self.offset());
        let (opcode, conversions): (_, &[_]) = self.dice.pick(&[
            ("i32.load", &["i64.extend_i32_u"][..]),
            ("i32.load", &["i64.extend_i32_s"]),
            ("i64.load", &[]),
            ("i64.load8_u", &[]),
            ("i64.load16_s", &[]),
            ("i64.load32_u", &[]),
            ("i32.load8_s", &["i64.extend_i32_u"]),
            ("i32.load16_u", &["i64.extend_i32_u"]),
            ("f32.load", &["i32.reinterpret_f32", "i64.extend_i32_u"]),
            ("v128.load", &["i64x2.extract_lane 1"]),
            ("v128.load8x8_s", &["i64x2.extract_lane 1"]),
        ]);
        convert(target.access(opcode, offset, ""), conversions)
    }

    fn store(&mut self, target: &Target, offset: u32) -> String {
        let (opcode, conversions): (_, &[_]) = self.dice.pick(&[
            ("i32.store", &["i32.wrap_i64"][..]),
            ("i32.store", &["i32.wrap_i64"]),
            ("i64.store", &[]),
            ("i32.store8", &["i32.wrap_i64"]),
            ("i64.store16", &[]),
            ("i64.store32", &[]),
            ("f64.store", &["f64.reinterpret_i64"]),
            ("v128.store", &["i64x2.splat"]),
        ]);
        target.access(opcode, offset, &convert(self.value(1), conversions))
    }

    /// An initializer.
    fn run_of_stores(&mut self, target: &Target, offset: u32) -> String {
        let (opcode, size) =
            self.dice.pick(&[("i32.store", 4), ("i32.store8", 1), ("i32.store16", 2)]);
        let seed = self.dice.pick(&[0, 0x0182_0384]);
        let store = |rank: u32| {
            target.access(opcode, offset + rank * size, &format!("(i32.const {})", seed >> rank))
        };
        self.ranks().into_iter().map(store).collect()
    }

    fn split_into_bytes(&mut self, target: &Target, offset: u32) -> String {
        let (ranks, is_big_endian) = (self.ranks(), self.dice.one_in(2));
        let store = |&rank: &u32| {
            let shift = 8 * if is_big_endian { ranks.len() as u32 - 1 - rank } else { rank };
            target.access(
                "i64.store8",
                offset + rank,
                &format!("(i64.shr_u (local.get $x0) (i64.const {shift}))"),
            )
        };
        ranks.iter().map(store).collect()
    }

    fn join_bytes(&mut self, target: &Target, offset: u32) -> String {
        let (ranks, is_big_endian) = (self.ranks(), self.dice.one_in(2));
        let parts = ranks.iter().map(|&rank| {
            let shift = 8 * if is_big_endian { ranks.len() as u32 - 1 - rank } else { rank };
            format!(
                "(i64.shl {} (i64.const {shift}))",
                target.access("i64.load8_u", offset + rank, "")
            )
        });
        self.assign(&parts.reduce(|all, part| format!("(i64.or {all} {part})")).unwrap_or_default())
    }

    /// `0..n`, upwards or downwards.
    fn ranks(&mut self) -> Vec<u32> {
        let ranks = 0..self.dice.pick(&[4, 2, 3, 8]);
        if self.dice.one_in(2) { ranks.rev().collect() } else { ranks.collect() }
    }

    fn target(&mut self) -> Target {
        let memory = format!("$m{}", self.dice.between(0..=self.memories - 1));
        Target { memory, index: self.address() }
    }

    pub(super) fn address(&mut self) -> String {
        let p = self.pointer;
        let local =
            format!("(local.get ${})", self.dice.pick(&["p0", "p0", "p1", "frame", "frame", "p2"]));
        match self.dice.between(0..=15) {
            0..=9 => local,
            10..=12 => {
                format!("({p}.add {local} ({p}.const {}))", self.dice.pick(&[4, 8, 1, 16, -4]))
            }
            13 => format!("({p}.const {})", self.dice.pick(&[256, 260, 2000, 65500])),
            // A pointer from memory, which may be one into the frame or past a parameter.
            14 => format!(
                "({p}.and ({p}.load {local}) ({p}.const {}))",
                self.dice.pick(&[0x11f, 0x7ff])
            ),
            _ => format!("({p}.add {local} ({p}.and ({p}.load8_u {local}) ({p}.const 12)))"),
        }
    }

    /// Mostly a few that meet; some are past what a failed guard or a shared one can reach.
    fn offset(&mut self) -> u32 {
        match self.dice.between(0..=15) {
            0..=11 => 4 * self.dice.between(0..=4),
            12 | 13 => self.dice.between(0..=19),
            _ => self.dice.pick(&[32, 33, 36, 48, 60, 1000, 2044, 2052, 4100]),
        }
    }

    fn length(&mut self) -> String {
        let p = self.pointer;
        let constant =
            format!("({p}.const {})", self.dice.pick(&[16, 8, 0, 1, 7, 24, 31, 64, 128, 129]));
        match self.dice.between(0..=5) {
            0..=3 => constant,
            // Wasmtime does not see through a block.
            4 => format!("(block (result {p}) {constant})"),
            _ => format!("({p}.and ({p}.load8_u (local.get $frame)) ({p}.const 31))"),
        }
    }
}

fn convert(value: String, conversions: &[&str]) -> String {
    conversions.iter().fold(value, |value, opcode| format!("({opcode} {value})"))
}
