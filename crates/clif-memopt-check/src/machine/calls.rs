//! Frames, and the dispatch of calls.

use super::code::{Behaviour, Body, Callee};
use super::memory::Kind;
use super::trace::Moment;
use super::value::{Byte, Val, Vals};
use super::{Frame, Machine, Stop};
use crate::world::{HEAP, PAGE, TRANSIENT};
use clif_memopt::Symbol;
use clif_memopt::facts::{FunctionFacts, Memory as Part};
use cranelift_codegen::ir::{ArgumentPurpose, Inst, InstructionData, Signature, StackSlot, Type};
use std::borrow::Cow;

/// Deeper recursion counts as a stack overflow, whose depth may change.
const MAX_DEPTH: usize = 48;
/// The least size of the memory behind a no-alias parameter.
const EXCLUSIVE_SIZE: u32 = 256;

pub(super) struct Call<'a> {
    callee: Cow<'a, Callee>,
    pub(super) signature: &'a Signature,
    pub(super) args: Vals,
}

impl Call<'_> {
    pub(super) fn symbol(&self) -> &Symbol {
        &self.callee.symbol
    }

    /// Whether nothing is known of the callee.
    pub(super) fn is_unknown(&self) -> bool {
        matches!(&self.callee.behaviour, Behaviour::Opaque(it) if **it == FunctionFacts::default())
    }
}

/// How a function gives up its frame.
pub(super) enum Exit<'a> {
    Return(Vals),
    TailCall(Call<'a>),
}

/// The bytes of values of the given types.
pub(super) fn bytes_of(values: &[Val], types: impl Iterator<Item = Type>) -> Vec<Vec<Byte>> {
    let each = values.iter().zip(types);
    each.map(|(value, ty)| value.bytes()[..ty.bytes().min(16) as usize].to_vec()).collect()
}

impl<'a> Machine<'a> {
    /// Runs a function from the outside.
    pub(super) fn run(&mut self, entry: usize, args: &[u128]) -> Stop {
        let body = &self.code.bodies[entry];
        let signature = &body.func.signature;
        let symbol = Symbol::from(&body.func.name);
        let callee = Cow::Owned(Callee { symbol, behaviour: Behaviour::Defined(entry) });
        let outcome = self.outer_arguments(body, args);
        let seen = match outcome.and_then(|args| self.call(Call { callee, signature, args })) {
            Ok(results) => {
                self.note_clean(&results);
                let results = bytes_of(&results, signature.returns.iter().map(|it| it.value_type));
                self.observe(Moment::Return, results, &Part::Anything)
            }
            Err(Stop::Throw(_)) => self.observe(Moment::Unwind, Vec::new(), &Part::Anything),
            Err(stop) => Err(stop),
        };
        seen.err().unwrap_or(Stop::Ended)
    }

    /// Gives each no-alias parameter memory of its own, and tells callees where to meddle.
    fn outer_arguments(&mut self, body: &Body, args: &[u128]) -> Result<Vals, Stop> {
        let mut values: Vals = args.iter().map(|&arg| Val::known(arg)).collect();
        self.foreign_words.extend(values.iter().map(Val::low));
        for value in &values {
            if HEAP.contains(&value.low()) {
                self.memory.peek(value.low(), 1);
            }
        }
        for (&index, param) in body.facts.iter().flat_map(|facts| &facts.params) {
            if param.no_alias && index < values.len() {
                let size = param.readable.max(EXCLUSIVE_SIZE).into();
                let id = self.memory.allocate(Kind::Exclusive, size, 16)?;
                for (i, byte) in self.memory.objects[id].bytes.iter_mut().enumerate() {
                    *byte = Byte::known(
                        self.world.word((index * 99 + i / 8) as u64).to_le_bytes()[i % 8],
                    );
                }
                values[index] = self.memory.pointer_to(id);
            }
        }
        Ok(values)
    }

    /// The call that an instruction of the innermost frame makes.
    pub(super) fn call_at(&self, inst: Inst, args: &[Val]) -> Result<Call<'a>, Stop> {
        let mut call = self.resolve_call(inst, args)?;
        if !self.code.sites.is_empty()
            && call.is_unknown()
            && let Some(behaviour) = self.at_site(call.signature)?
        {
            call.callee.to_mut().behaviour = behaviour;
        }
        self.extend(&mut call.args, &call.signature.params);
        Ok(call)
    }

    fn resolve_call(&self, inst: Inst, args: &[Val]) -> Result<Call<'a>, Stop> {
        let body = self.frame().body;
        let dfg = &body.func.dfg;
        let signature = &dfg.signatures[dfg.call_signature(inst).expect("it is a call")];
        if let InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } =
            dfg.insts[inst]
        {
            return Ok(Call {
                callee: Cow::Borrowed(body.callee(func_ref)),
                signature,
                args: args.into(),
            });
        }
        let address = args[0].exact().filter(|&address| address >= PAGE);
        let address =
            address.ok_or(Stop::undefined("a call goes to a null or arbitrary address"))?;
        let callee = match self.function_addresses.iter().find(|it| it.0 == address) {
            Some(&(_, callee)) if matches!(callee.behaviour, Behaviour::Defined(_)) => {
                Cow::Borrowed(callee)
            }
            Some((_, callee)) => Cow::Owned(self.code.resolve(callee.symbol.clone(), signature)),
            None => {
                let named = self.symbol_addresses.iter().find(|it| it.0 == address);
                let symbol = named.map_or(Symbol::Address(address), |it| it.1.clone());
                Cow::Owned(self.code.resolve(symbol, signature))
            }
        };
        Ok(Call { callee, signature, args: args[1..].into() })
    }

    pub(super) fn call(&mut self, mut call: Call<'a>) -> Result<Vals, Stop> {
        loop {
            self.idle_load = None;
            let mut results = match &call.callee.behaviour {
                Behaviour::Defined(index) => match self.enter(&self.code.bodies[*index], &call)? {
                    Exit::Return(results) => results,
                    Exit::TailCall(next) => {
                        call = next;
                        continue;
                    }
                },
                Behaviour::Standard(role) => Vals::from_elem(self.standard(*role, &call.args)?, 1),
                Behaviour::Compare => Vals::from_elem(self.compare_ranges(&call.args)?, 1),
                Behaviour::Counting(helper) => Vals::from_elem(self.count(*helper, &call)?, 1),
                Behaviour::Opaque(facts) if let Some(ownership) = facts.ownership => {
                    self.clone_or_drop(ownership, facts, &call).map(|()| Vals::new())?
                }
                Behaviour::Opaque(facts) => self.opaque(facts, &call)?,
            };
            results.truncate(call.signature.returns.len());
            if call.callee.returns_twice()
                && let Some(frame) = self.frames.last_mut()
                && frame.body.func.dfg.inst_results(frame.inst).len() == 1
            {
                frame.setjmp = Some(frame.inst);
                results.fill(Val::default());
            }
            self.idle_load = None;
            return Ok(results);
        }
    }

    fn enter(&mut self, body: &'a Body<'a>, call: &Call) -> Result<Exit<'a>, Stop> {
        let shape = |it: &'_ Signature| {
            let params = it.params.iter().chain(&it.returns);
            (it.params.len(), params.map(|it| (it.value_type, it.purpose)).collect::<Vec<_>>())
        };
        if *call.signature != body.func.signature
            && shape(call.signature) != shape(&body.func.signature)
        {
            return Err(Stop::undefined("a call's signature differs from its callee's"));
        }
        if self.frames.len() == MAX_DEPTH {
            return Err(Stop::Unsupported("it recurses too deeply".into()));
        }
        if let Some(facts) = body.facts {
            self.check_preconditions(facts, &call.args)?;
        }
        let is_volatile =
            |arg: &Val| arg.object().is_some_and(|id| self.memory.objects[id].volatile);
        self.has_implicit_accesses |= call.args.iter().any(is_volatile);
        let first = self.memory.objects.len();
        self.allocate_slots(body)?;
        let args = self.copy_by_value_arguments(call)?;
        self.calls += 1;
        self.frames.push(Frame {
            body,
            inst: Inst::from_u32(0),
            objects: first..self.memory.objects.len(),
            scope: if self.terms.module_wide_regions { 0 } else { self.calls },
            entry: self.frozen.enter(),
            number: self.calls,
            setjmp: None,
        });
        let exit = self.execute(body, &args);
        let frame = self.frames.pop().expect("it was pushed above");
        frame.objects.for_each(|id| self.memory.release(id));
        self.frozen.leave(frame.entry);
        exit
    }

    fn allocate_slots(&mut self, body: &Body) -> Result<(), Stop> {
        let is_volatile =
            |slot: StackSlot| body.facts.is_some_and(|it| it.volatile_slots.contains(&slot));
        for ((slot, data), &align) in body.func.sized_stack_slots.iter().zip(&body.alignments) {
            let id = self.memory.allocate(Kind::Slot, data.size.into(), align)?;
            self.memory.objects[id].volatile = is_volatile(slot);
            self.memory.objects[id].slot = Some((body.index, slot));
        }
        Ok(())
    }

    fn copy_by_value_arguments(&mut self, call: &Call) -> Result<Vals, Stop> {
        let mut args = call.args.clone();
        for (arg, param) in args.iter_mut().zip(&call.signature.params) {
            if let ArgumentPurpose::StructArgument(size) = param.purpose {
                let bytes = self.read_range(arg, size.into())?;
                self.has_implicit_accesses = true;
                let copy = self.memory.allocate(Kind::Slot, size.into(), 8)?;
                self.memory.objects[copy].bytes = bytes;
                *arg = self.memory.pointer_to(copy);
            }
        }
        Ok(args)
    }

    /// Checks what the facts about a defined function demand of its arguments.
    fn check_preconditions(&mut self, facts: &FunctionFacts, args: &[Val]) -> Result<(), Stop> {
        for (&index, param) in facts.params.range(..args.len()) {
            let pointer = &args[index];
            for (len, write) in [(param.readable, false), (param.writable, true)] {
                if len > 0 {
                    let address = self.range(pointer, len.into(), write)?;
                    if address < TRANSIENT.end && address + u64::from(len) > TRANSIENT.start {
                        return Err(Stop::undefined("a readable parameter may be unmapped"));
                    }
                    self.memory.grant(address, len as usize, write);
                }
            }
            if param.no_alias && self.replay.is_none() && !self.is_only_way_in(index, args) {
                return Err(Stop::undefined("a no-alias parameter may have an alias"));
            }
        }
        Ok(())
    }

    /// Whether a callee can reach an argument's object through that argument alone.
    fn is_only_way_in(&self, index: usize, args: &[Val]) -> bool {
        // The embedder finds a keyed slot without being given its address.
        let is_keyed = |id| {
            self.frames.iter().any(|frame| {
                let slots = frame.body.func.sized_stack_slots.values();
                (frame.objects.start..)
                    .zip(slots)
                    .any(|(own, slot)| own == id && slot.key.is_some())
            })
        };
        args[index].object().is_some_and(|id| {
            !self.memory.objects[id].address_stored
                && !is_keyed(id)
                && !self.escaped.contains(&id)
                && args.iter().filter(|arg| arg.object() == Some(id)).count() == 1
        })
    }
}
