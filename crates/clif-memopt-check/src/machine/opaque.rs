//! Callees without a body, which do what their facts allow.

use super::calls::{Call, bytes_of};
use super::code::number_of;
use super::standard::length;
use super::trace::{Event, Exception, Fate, Moment, Place, Response};
use super::value::{Byte, Val, Vals, ones};
use super::{Machine, Stop};
use crate::world::{ERRNO, mix};
use clif_memopt::Symbol;
use clif_memopt::facts::{Access, Extent, FunctionFacts, Memory as Part};
use cranelift_codegen::ir::{ArgumentPurpose, TrapCode, types};
use fastrand::Rng;

/// The code with which a callee traps.
const CALLEE_TRAP: TrapCode = TrapCode::unwrap_user(99);

/// The bytes that a callee uses through one borrowed argument.
struct Loan {
    index: usize,
    access: Access,
    offset: i64,
    pointer: Val,
    len: u64,
    no_alias: bool,
    /// The callee gets a copy, made before it starts.
    by_value: bool,
}

impl Loan {
    fn reads(&self) -> bool {
        matches!(self.access, Access::Read | Access::ReadWrite)
    }

    fn writes(&self) -> bool {
        !matches!(self.access, Access::Read | Access::Unused)
    }

    fn bytes(&self) -> std::ops::Range<u64> {
        self.pointer.low()..self.pointer.low().saturating_add(self.len)
    }

    /// The part that is written: all that must be, or some of what may be.
    fn written(&self, rng: &mut Rng) -> (i64, u64) {
        if self.access == Access::Initialize || rng.bool() {
            return (0, self.len);
        }
        let start = rng.u64(0..=self.len);
        (start as i64, rng.u64(0..=self.len - start))
    }
}

/// A hash that is arbitrary if any of its input is.
struct Digest {
    hash: u64,
    arbitrary: bool,
}

impl Digest {
    fn absorb<'b>(&mut self, bytes: impl IntoIterator<Item = &'b Byte>) {
        for byte in bytes {
            self.hash = mix(self.hash, byte.bits.into());
            self.arbitrary |= byte.arbitrary != 0;
        }
    }

    fn byte(&self, index: u64) -> Byte {
        if self.arbitrary { Byte::ARBITRARY } else { Byte::known(mix(self.hash, index) as u8) }
    }
}

impl Machine<'_> {
    pub(super) fn opaque(&mut self, facts: &FunctionFacts, call: &Call) -> Result<Vals, Stop> {
        let loans = self.loans(facts, call)?;
        let mut scalars =
            bytes_of(&call.args, call.signature.params.iter().map(|it| it.value_type));
        loans.iter().for_each(|loan| scalars[loan.index].clear());
        let is_removable = facts.writes == Part::Nothing && !facts.may_trap && !facts.may_diverge;
        let mut results = if is_removable {
            self.compute(facts, call, &loans, &scalars)?
        } else {
            self.converse(facts, call, &loans, scalars)?
        };
        if let (Some(index), Some(first)) = (facts.returns_param, results.first_mut()) {
            *first = call.args[index];
        }
        Ok(results)
    }

    fn loans(&self, facts: &FunctionFacts, call: &Call) -> Result<Vec<Loan>, Stop> {
        let mut loans = Vec::new();
        for (index, param) in call.signature.params.iter().enumerate() {
            let given = facts.params.get(&index).copied().unwrap_or_default();
            let (access, extent, by_value) = match (param.purpose, given.borrow) {
                (ArgumentPurpose::StructArgument(size), _) => {
                    (Access::Read, Extent::Bytes(size), true)
                }
                (_, Some(borrow)) => (borrow.access, borrow.extent, false),
                _ => continue,
            };
            let (offset, len) = match extent {
                _ if access == Access::Unused => (0, 0),
                Extent::Bytes(len) => (0, len.into()),
                Extent::Param(index) => (0, length(&call.args[index])?),
                _ => [(0, 1), (0, 8), (0, 8), (-2, 6)][(self.world.seed % 4) as usize],
            };
            let (pointer, no_alias) = (call.args[index].offset(offset), given.no_alias);
            let loan = Loan { index, access, offset, pointer, len, no_alias, by_value };
            if len > 0 {
                self.range(&pointer, len, loan.writes())?;
            }
            loans.push(loan);
        }
        let clash = |a: &Loan, b: &Loan| {
            let overlap = a.bytes().start < b.bytes().end && b.bytes().start < a.bytes().end;
            a.index != b.index && a.no_alias && !b.by_value && overlap && (a.writes() || b.writes())
        };
        if loans.iter().any(|a| loans.iter().any(|b| clash(a, b))) {
            return Err(Stop::undefined("a no-alias argument has an alias"));
        }
        Ok(loans)
    }

    fn read_loans(&mut self, loans: &[Loan], at_entry: bool) -> Result<Vec<Vec<Byte>>, Stop> {
        let read = loans.iter().filter(|loan| loan.reads() && (at_entry || !loan.by_value));
        read.map(|loan| self.read_range(&loan.pointer, loan.len)).collect()
    }

    /// A call that may be removed cannot be an event, so it is a function of what it reads.
    fn compute(
        &mut self,
        facts: &FunctionFacts,
        call: &Call,
        loans: &[Loan],
        scalars: &[Vec<Byte>],
    ) -> Result<Vals, Stop> {
        let mut rng = Rng::with_seed(mix(self.world.seed, number_of(call.symbol())));
        let mut digest = Digest { hash: rng.u64(..), arbitrary: false };
        // Like `strchr`, it looks behind a pointer that it has not borrowed, and returns a part.
        let searched = call.args.first().filter(|&pointer| {
            facts.reads == Part::Anything
                && scalars[0].len() == 8
                && self.memory.locate(pointer, 1, false).is_ok()
        });
        digest.absorb(scalars.iter().skip(searched.iter().len()).flatten());
        digest.absorb(self.read_loans(loans, true)?.iter().flatten());
        for loan in loans.iter().filter(|loan| loan.writes()) {
            let (start, len) = loan.written(&mut rng);
            let bytes: Vec<_> = (0..len).map(|i| digest.byte(i)).collect();
            self.write_range(&loan.pointer.offset(start), &bytes)?;
        }
        digest.absorb(self.read_loans(loans, false)?.iter().flatten());
        if let Some(pointer) = searched {
            digest.absorb(&self.memory.peek(pointer.low(), 1));
        }
        let results = call.signature.returns.iter().enumerate().map(|(i, result)| {
            let all = ones(result.value_type.bits().min(128));
            match searched {
                _ if digest.arbitrary => Val::new(0, all),
                Some(pointer) if result.value_type == types::I64 => {
                    pointer.offset(digest.hash as i64 & 3)
                }
                _ => Val::known(u128::from(mix(digest.hash, i as u64)) & all),
            }
        });
        Ok(results.collect())
    }

    /// A call that must stay: the world looks, and then responds.
    fn converse(
        &mut self,
        facts: &FunctionFacts,
        call: &Call,
        loans: &[Loan],
        mut values: Vec<Vec<Byte>>,
    ) -> Result<Vals, Stop> {
        values.extend(self.read_loans(loans, true)?);
        self.note_clean(&call.args);
        self.observe(Moment::Call(call.symbol().clone()), values, &facts.reads)?;
        let roots = if self.replay.is_none() && call.is_unknown() {
            self.scanned_roots()
        } else {
            Vec::new()
        };
        if let Some(Event::Observation(it)) = self.events.last_mut() {
            it.pins.extend(roots);
            let read = loans.iter().filter(|loan| loan.reads());
            it.borrowed = read.map(|loan| Place::Argument(loan.index, loan.offset)).collect();
        }
        let (results, fate) =
            self.respond(&call.args, |machine| machine.choose_response(facts, call, loans))?;
        self.foreign_words.extend(results.iter().map(Val::low));
        if loans.iter().any(|loan| !loan.by_value) {
            let values = self.read_loans(loans, false)?;
            self.observe(Moment::DuringCall, values, &facts.reads)?;
        }
        match fate {
            Fate::Return => Ok(results),
            Fate::Trap => Err(self.trap(CALLEE_TRAP)),
            Fate::Throw(exception) => Err(Stop::Throw(exception)),
            Fate::LongJump => Err(Stop::LongJump),
            Fate::Exit => Err(Stop::Ended),
        }
    }

    fn choose_response(&self, facts: &FunctionFacts, call: &Call, loans: &[Loan]) -> Response {
        let mut rng = self.rng();
        let spared: Vec<_> = loans.iter().filter(|loan| loan.no_alias).map(Loan::bytes).collect();
        let mut response = self.meddle(&mut rng, &facts.writes, &spared, &call.args);
        if facts.writes == Part::Anything {
            self.disturb_runtime(&mut rng, &mut response, loans.is_empty());
            response.moves_roots.take_if(|_| facts.reads != Part::Anything);
        }
        for loan in loans.iter().filter(|loan| loan.writes()) {
            let (start, len) = loan.written(&mut rng);
            let place = Place::Argument(loan.index, loan.offset + start);
            response.writes.push((place, self.noise(&mut rng, len as usize)));
        }
        let word = |rng: &mut Rng| u128::from(self.world.word(rng.u64(..)));
        let results = call.signature.returns.iter().map(|it| {
            Val::known(
                (word(&mut rng) | word(&mut rng) << 64) & ones(it.value_type.bits().min(128)),
            )
        });
        response.results = results.collect();
        if matches!(call.symbol(), Symbol::Name(name) if name == "__errno_location") {
            response.results.fill(Val::known(ERRNO));
        }
        response.returns_argument = facts.returns_param;
        let may_jump = self.frames.iter().any(|it| it.setjmp.is_some()) && call.is_unknown();
        response.fate =
            if may_jump && rng.bool() { Fate::LongJump } else { self.choose_fate(&mut rng, facts) };
        response
    }

    fn choose_fate(&self, rng: &mut Rng, facts: &FunctionFacts) -> Fate {
        let is_try_call =
            |frame: &super::Frame| frame.body.func.dfg.insts[frame.inst].opcode().is_branch();
        let throws = if self.frames.iter().any(is_try_call) { 12 } else { 2 };
        match rng.u32(..32) {
            _ if self.world.calm || self.world.native => Fate::Return,
            0 if facts.may_trap => Fate::Trap,
            1 if facts.may_diverge && rng.bool() => Fate::Exit,
            roll if facts.may_trap && (2..=throws).contains(&roll) => {
                Fate::Throw(Exception { tag: rng.u32(..3), payload: rng.u64(..) })
            }
            _ => Fate::Return,
        }
    }
}
