//! Facts about single calls, about helpers that clone and drop, and about the lives of slots.

use super::calls::Call;
use super::code::{Behaviour, Body, described};
use super::value::{Byte, Val};
use super::{Machine, Stop};
use clif_memopt::facts::{FunctionFacts, Memory as Part, Ownership};
use cranelift_codegen::ir::{Block, Signature, StackSlot};

impl Machine<'_> {
    /// How an unknown callee behaves at a call with this signature, if the facts say. Inlining
    /// gives a call a new `SigRef`, so that both runs can agree only by going by its contents.
    pub(super) fn at_site(&self, signature: &Signature) -> Result<Option<Behaviour>, Stop> {
        let mut sites = self.code.sites.iter().filter(|it| it.0 == signature).map(|it| it.1);
        let Some(facts) = sites.next() else { return Ok(None) };
        if sites.any(|other| other != facts) {
            return Err(Stop::Unsupported(
                "calls with equal signatures have different facts".into(),
            ));
        }
        Ok(Some(described(facts.clone(), signature)))
    }

    /// A value owns a reference to the counted object that its first word names.
    pub(super) fn clone_or_drop(
        &mut self,
        ownership: Ownership,
        facts: &FunctionFacts,
        call: &Call,
    ) -> Result<(), Stop> {
        let object = |bytes: &[Byte]| Val::from_bytes(&bytes[..bytes.len().min(8)]);
        self.has_implicit_accesses = true;
        match ownership {
            Ownership::Clones { bytes, .. } => {
                let (to, from) = (call.args[0], call.args[1]);
                let value = self.read_range(&from, bytes.into())?;
                if to.low().abs_diff(from.low()) < bytes.into() {
                    return Err(Stop::undefined("a clone overlaps its original"));
                }
                self.write_range(&to, &value)?;
                self.retain(&object(&value))
            }
            Ownership::Drops { bytes, .. } => {
                let value = self.read_range(&call.args[0], bytes.into())?;
                self.write_range(&call.args[0], &vec![Byte::ARBITRARY; value.len()])?;
                let runs_any_code = [&facts.reads, &facts.writes] == [&Part::Anything; 2];
                self.release(&object(&value), runs_any_code)
            }
            _ => Err(Stop::Unsupported(format!("the interpreter lacks {ownership:?}"))),
        }
    }

    /// Ends and begins the lives of the innermost frame's slots, on entering a block. They are a
    /// promise about the input, whose blocks the output does not have.
    pub(super) fn pass_lives(&mut self, block: Block, is_entry: bool) {
        let (body, first) = (self.frame().body, self.frame().objects.start);
        let Some(facts) = body.facts.filter(|_| self.replay.is_none()) else { return };
        let lives = || facts.slot_lives.iter().filter(|it| !is_always_alive(body, it.slot));
        for life in lives().filter(|it| is_entry || it.ends.contains(&block)) {
            self.memory.release(first + life.slot.as_u32() as usize);
        }
        for life in lives().filter(|it| it.begins == block) {
            let object = &mut self.memory.objects[first + life.slot.as_u32() as usize];
            let size = body.func.sized_stack_slots[life.slot].size as usize;
            (object.live, object.bytes) = (true, vec![Byte::ARBITRARY; size]);
        }
    }
}

/// Whether others may look at a slot whatever its lives.
fn is_always_alive(body: &Body, slot: StackSlot) -> bool {
    let is_volatile = body.facts.is_some_and(|it| it.volatile_slots.contains(&slot));
    is_volatile || body.func.sized_stack_slots.get(slot).is_none_or(|it| it.key.is_some())
}
