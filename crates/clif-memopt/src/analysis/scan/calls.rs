//! Turns a call, and what is known about its callee, into ops.

use super::walk::Walk;
use super::{ERRNO_SIZE, Kind, ObjectData, ObjectKind, Op, Origin, UNKNOWN_SIZE, foreign_region};
use crate::facts::{Access, Borrow, Extent, FunctionFacts, Memory, Role};
use crate::model::call::{Call, CallTarget, handler_contexts, is_observed};
use crate::model::constant::constant;
use crate::model::value::resolve;
use crate::remark::Obstacle;
use cranelift_codegen::ir::{ArgumentPurpose, Value};
use smallvec::SmallVec;

impl Walk<'_> {
    pub(super) fn call(&mut self) {
        let call = Call::decode(self.func, self.inst).expect("a call instruction");
        let opcode = self.func.dfg.insts[self.inst].opcode();
        if let CallTarget::Indirect(target) = call.target {
            self.scan.census.has_indirect_call = true;
            self.number(target);
        }
        let is_observed = is_observed(self.func, self.inst);
        if is_observed {
            self.pin_observed_slots();
        }
        // A tail call outlives our objects, so nothing can be lent to it.
        let callee = self.around.callees.of(self.func, &call);
        let facts = callee.facts.filter(|_| !opcode.is_return());
        self.scan.census.has_cold_call |= callee.is_cold;
        let is_simple = !is_observed && !opcode.is_terminator();
        let role = facts.and_then(|it| it.role);
        self.scan.census.has_hidden_edges |= role == Some(Role::ReturnsTwice);
        if matches!(role, Some(Role::Malloc | Role::Calloc | Role::Free)) {
            self.push(Op { size: ERRNO_SIZE, keeps_mappings: true, ..self.blank(Kind::Write) });
        }
        match role.filter(|_| is_simple) {
            Some(role @ (Role::Memcpy | Role::Memmove | Role::Memset)) => {
                self.transfer(&call, role)
            }
            Some(role @ (Role::Malloc | Role::Calloc)) => self.allocate(&call, role),
            Some(Role::Free) => self.free(&call),
            _ if is_simple && facts.is_none() && self.is_retain(&call) => self.retain(&call),
            _ => self.ordinary_call(&call, facts, is_observed),
        }
        if opcode.is_branch() {
            handler_contexts(&self.func.dfg, self.inst).for_each(|it| _ = self.number(it));
            self.edges();
        }
    }

    fn length(&self, value: Value) -> u32 {
        let bytes = constant(&self.func.dfg, value).and_then(|it| i32::try_from(it).ok());
        bytes.map_or(UNKNOWN_SIZE, |it| it as u32)
    }

    /// Adds an op on the range behind an argument whose use has been counted.
    fn through(&mut self, call: &Call, index: usize, op: Op) -> Origin {
        let address = resolve(&self.func.dfg, call.args[index]);
        let (operand, origin) = ((call.first_operand() + index) as u16, self.scan.origin(address));
        self.push_access(Op { operand, ..op }, address, origin);
        origin
    }

    fn transfer(&mut self, call: &Call, role: Role) {
        self.scan.census.transfers += 1;
        self.scan.census.has_libcall |= call.is_libcall(self.func);
        let size = self.length(call.args[2]);
        self.number(call.args[2]);
        self.operand(call.args[0]);
        let end = Op { size, is_transfer: true, ..self.blank(Kind::CopyFrom) };
        let write = if role == Role::Memset {
            Op { kind: Kind::Fill, value: self.number(call.args[1]).into(), ..end }
        } else {
            self.operand(call.args[1]);
            self.through(call, 1, end);
            Op { kind: Kind::CopyTo, is_move: role == Role::Memmove, ..end }
        };
        let origin = self.through(call, 0, write);
        if self.func.dfg.has_results(self.inst) {
            self.define(origin);
        }
    }

    fn allocate(&mut self, call: &Call, role: Role) {
        self.scan.census.calls += 1;
        self.scan.census.allocations += 1;
        call.args.iter().for_each(|&arg| _ = self.number(arg));
        let size = call
            .args
            .iter()
            .try_fold(1_u64, |size, &it| size.checked_mul(constant(&self.func.dfg, it)?));
        let size = size.and_then(|it| u32::try_from(it).ok()).unwrap_or(0);
        let block = self.func.dfg.first_result(self.inst);
        let object = self.scan.objects.push(ObjectData::new(ObjectKind::Block(block), size));
        let origin = Origin::start_of(object);
        self.define(origin);
        self.push(self.blank(Kind::Call { leaves: false }));
        let contents = if role == Role::Calloc { Kind::Zero } else { Kind::Reset };
        self.push(Op { origin, address: block.into(), ..self.blank(contents) });
    }

    fn is_retain(&self, call: &Call) -> bool {
        let callees = &self.around.callees;
        callees.facts.runtimes.iter().any(|it| callees.reaches(self.func, call, &it.retain))
    }

    /// It changes only a count, but that may lie anywhere, and the program may read it itself.
    fn retain(&mut self, call: &Call) {
        self.scan.census.calls += 1;
        call.args.iter().for_each(|&arg| _ = self.number(arg));
        self.push(self.blank(Kind::Read));
        self.push(Op { keeps_mappings: true, ..self.blank(Kind::Write) });
        self.push(self.blank(Kind::Call { leaves: false }));
    }

    fn free(&mut self, call: &Call) {
        self.scan.census.calls += 1;
        self.scan.census.allocations += 1;
        let (block, mut origin) = self.operand(call.args[0]);
        let kind = origin.object().map(|it| self.scan.objects[it].kind);
        if !matches!(kind, Some(ObjectKind::Block(_))) || origin.offset() != Some(0) {
            self.escape(core::mem::take(&mut origin), Obstacle::KeptByCallee);
        }
        let operand = call.first_operand() as u16;
        self.push(Op { origin, address: block.into(), operand, ..self.blank(Kind::Free) });
        self.push(self.blank(Kind::Call { leaves: false }));
    }

    /// Reads come first and certain writes last, so that no order of the callee's is missed.
    fn ordinary_call(&mut self, call: &Call, facts: Option<&FunctionFacts>, is_observed: bool) {
        self.scan.census.calls += 1;
        let returned = facts
            .and_then(FunctionFacts::returned_param)
            .filter(|_| !call.signature.returns.is_empty());
        let alignment = facts.map_or(0, |it| it.assumed_alignment);
        let ends_block = self.func.dfg.insts[self.inst].opcode().is_terminator();
        let mut written = SmallVec::<[(usize, u32, Option<u32>); 4]>::new();
        for (index, (&arg, abi)) in call.args.iter().zip(&call.signature.params).enumerate() {
            let origin = self.operand(arg).1;
            let param = facts.and_then(|it| it.params.get(&index)).copied().unwrap_or_default();
            let borrow = match abi.purpose {
                ArgumentPurpose::StructArgument(size) => {
                    Some(Borrow { access: Access::Read, extent: Extent::Bytes(size) })
                }
                _ => param.borrow,
            };
            // The result of a `try_call` is not a value that we could follow.
            if borrow.is_none() || (ends_block && returned == Some(index)) {
                self.escape(origin, Obstacle::KeptByCallee);
            }
            let Some(Borrow { access, extent }) = borrow else { continue };
            let size = match extent {
                Extent::Unknown => UNKNOWN_SIZE,
                Extent::Bytes(size) if size > i32::MAX as u32 => UNKNOWN_SIZE,
                Extent::Bytes(size) => size,
                Extent::Param(length) => self.length(call.args[length]),
            };
            // What the callee was promised must stay there, whether it is used or not.
            let reach = size.max(param.readable).max(param.writable);
            let is_unused = access == Access::Unused && param.readable > 0;
            if is_unused || matches!(access, Access::Read | Access::ReadWrite) {
                self.through(call, index, Op { size: reach, alignment, ..self.blank(Kind::Read) });
            }
            if param.writable > 0 || !matches!(access, Access::Read | Access::Unused) {
                let is_certain =
                    access == Access::Initialize && !ends_block && size != UNKNOWN_SIZE;
                written.push((index, reach, is_certain.then_some(size)));
            }
        }
        for &(index, size, _) in &written {
            self.through(call, index, Op { size, alignment, ..self.blank(Kind::Write) });
        }
        // Our frame is gone by the time that the callee of a tail call runs.
        if self.func.dfg.insts[self.inst].opcode().is_return() {
            self.push(self.blank(Kind::Return));
        }
        self.other_effects(facts.filter(|_| !is_observed));
        for (index, size) in written.iter().filter_map(|it| Some((it.0, it.2?))) {
            self.through(call, index, Op { size, ..self.blank(Kind::Init) });
        }
        if let Some(index) = returned.filter(|_| !ends_block) {
            self.define(self.scan.origin(self.func.dfg.resolve_aliases(call.args[index])));
        }
    }

    fn other_effects(&mut self, facts: Option<&FunctionFacts>) {
        let is_limited =
            |it: &&FunctionFacts| it.reads != Memory::Anything || it.writes != Memory::Anything;
        let Some(facts) = facts.filter(is_limited) else {
            return self.push(self.blank(Kind::Opaque));
        };
        for (memory, kind) in [(&facts.reads, Kind::Read), (&facts.writes, Kind::Write)] {
            match memory {
                Memory::Nothing => {}
                Memory::Anything => self.push(self.blank(kind)),
                Memory::Regions(ids) => {
                    for &id in ids {
                        let region = self.func.dfg.alias_regions.get(id);
                        let region = region.unwrap_or_else(foreign_region).into();
                        self.push(Op { region, ..self.blank(kind) });
                    }
                }
            }
        }
        self.push(self.blank(Kind::Call { leaves: facts.may_trap || facts.may_diverge }));
    }
}
