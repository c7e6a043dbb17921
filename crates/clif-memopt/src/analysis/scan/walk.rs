//! The walk itself: one visit to each reachable instruction, definitions before uses.

use super::{
    Census, Kind, Object, ObjectData, ObjectKind, Op, Origin, Scan, UNKNOWN_SIZE, ValueData,
};
use crate::Map;
use crate::analysis::alias::AfterTrap;
use crate::analysis::cfg::Cfg;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::reset;
use crate::facts::{FunctionFacts, Memory, SymbolRef};
use crate::model::access::Access;
use crate::model::callees::Callees;
use crate::model::effect::{Effect, inspects_frame, is_safe_division};
use crate::model::value::{bytes_in, resolve};
use crate::remark::Obstacle;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstructionData, Opcode, StackSlot, Value,
};
use cranelift_entity::EntityRef;

/// What is known about a function apart from its body.
pub(crate) struct Surroundings<'a> {
    /// How calls name the function.
    pub(crate) symbol: SymbolRef<'a>,
    pub(crate) callees: Callees<'a>,
    /// The embedder's facts about the function itself.
    pub(crate) own: Option<&'a FunctionFacts>,
    pub(crate) visible_after_trap: &'a Memory,
    /// The `nop`s at which the life of an inlined slot begins or ends.
    pub(crate) lifetimes: Map<Inst, Marker>,
    /// Whether every access to visible memory must stay as it is written.
    pub(crate) keeps_visible_memory: bool,
    /// The slots that may be there for a collector that scans the stack.
    pub(crate) roots: Vec<StackSlot>,
}

impl Surroundings<'_> {
    pub(crate) fn has_volatile_region(&self, func: &Function) -> bool {
        let volatile = &self.callees.facts.volatile_regions;
        !volatile.is_empty()
            && func.dfg.alias_regions.iter().any(|it| volatile.contains(&it.1.user_id))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Marker {
    pub(crate) slot: StackSlot,
    pub(crate) begins: bool,
}

pub(super) struct Walk<'a> {
    pub(super) scan: &'a mut Scan,
    pub(super) func: &'a Function,
    pub(super) cfg: &'a Cfg,
    pub(super) around: &'a Surroundings<'a>,
    pub(super) node: Node,
    pub(super) inst: Inst,
    /// The position of the current instruction's first op.
    first_op: OpIndex,
}

impl Scan {
    pub(crate) fn compute(&mut self, func: &Function, cfg: &Cfg, around: &Surroundings) {
        self.ops.restart(func.dfg.num_insts() / 2);
        self.places.clear();
        (self.is_located, self.is_bounded) = (false, false);
        self.follows_wait.clear();
        self.escapes.clear();
        if !self.bounds.is_empty() {
            self.bounds = Map::default();
        }
        self.addresses.forget();
        self.starts.restart(cfg.len() + 1);
        self.choice_inputs.clear();
        self.extensions.clear();
        self.census = Census { slots: func.sized_stack_slots.len() as u32, ..Census::default() };
        self.after_trap = AfterTrap::new(func, around.visible_after_trap);
        reset(&mut self.values, func.dfg.num_values(), ValueData::default());
        self.declare_objects(func, cfg, around.own);

        let mut walk = Walk::new(self, func, cfg, around);
        cfg.nodes().for_each(|node| walk.block(node));
        self.conclude(func, cfg, around);
    }

    /// Works out what can be known only once all the ops are listed.
    pub(super) fn conclude(&mut self, func: &Function, cfg: &Cfg, around: &Surroundings) {
        self.starts.push(self.ops.next_key());
        self.blocks.clear();
        self.blocks.extend(cfg.nodes().map(|node| cfg.block(node)));
        (self.census.blocks, self.census.has_cycles) = (cfg.len() as u32, cfg.has_cycles);
        self.settle_choices();
        self.find_stray_accesses();
        self.pin_roots(func, &around.roots);
        self.freeze_volatile(func, around);
        let mut tagged = self.objects.values().filter(|it| it.has_tagged_store);
        self.census.has_tagged_heap_store |=
            self.census.has_tagged_store && tagged.any(|it| !it.is_private());
    }

    fn declare_objects(&mut self, func: &Function, cfg: &Cfg, own: Option<&FunctionFacts>) {
        self.objects.clear();
        self.objects.reserve(func.sized_stack_slots.len() + func.signature.params.len());
        for (slot, data) in func.sized_stack_slots.iter() {
            let object = self.objects.push(ObjectData::new(ObjectKind::Slot(slot), data.size));
            if data.key.is_some() {
                self.census.has_pinned_slot = true;
                self.objects[object].pin(Obstacle::Pinned, None);
            }
        }
        let params =
            func.dfg.block_params(cfg.block(Node::ENTRY)).iter().zip(&func.signature.params);
        for (index, (&value, abi)) in params.enumerate().filter(|(_, it)| it.1.value_type == I64) {
            let facts = own.and_then(|it| it.params.get(&index)).copied().unwrap_or_default();
            let (by_value, size) = match abi.purpose {
                ArgumentPurpose::StructArgument(size) => (true, size),
                _ => (false, 0),
            };
            let kind = ObjectKind::Param { index, no_alias: by_value || facts.no_alias, by_value };
            let (readable, writable) = (facts.readable.max(size), facts.writable.max(size));
            let object =
                self.objects.push(ObjectData { readable, ..ObjectData::new(kind, writable) });
            self.values[value.index()].origin = Origin::start_of(object);
        }
    }
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        scan: &'a mut Scan,
        func: &'a Function,
        cfg: &'a Cfg,
        around: &'a Surroundings<'a>,
    ) -> Self {
        Self {
            scan,
            func,
            cfg,
            around,
            node: Node::ENTRY,
            inst: Inst::new(0),
            first_op: OpIndex::FIRST,
        }
    }

    pub(super) fn enter(&mut self, node: Node) {
        self.node = node;
        self.first_op = self.scan.ops.next_key();
        self.scan.starts.push(self.first_op);
    }

    fn block(&mut self, node: Node) {
        self.enter(node);
        if node > Node::ENTRY {
            self.settle_params();
        }
        let mut next = self.func.layout.first_inst(self.cfg.block(node));
        while let Some(inst) = next {
            next = self.func.layout.next_inst(inst);
            self.visit(inst);
        }
    }

    #[inline(always)]
    pub(super) fn visit(&mut self, inst: Inst) {
        self.inst = inst;
        self.first_op = self.scan.ops.next_key();
        self.scan.census.instructions += 1;
        self.instruction(inst);
    }

    #[inline(always)]
    fn instruction(&mut self, inst: Inst) {
        match self.func.dfg.insts[inst] {
            InstructionData::UnaryImm { .. } => {}
            InstructionData::StackAddr { stack_slot, offset, .. } => {
                self.stack_addr(stack_slot, offset.into());
            }
            InstructionData::Binary { opcode: Opcode::Iadd, args } => self.add(args),
            InstructionData::Binary { opcode: Opcode::Isub, args } => self.subtract(args),
            InstructionData::IntCompare { args, .. } => self.compare(args),
            InstructionData::Brif { arg, .. } => self.branch_on(arg),
            InstructionData::Ternary { opcode: Opcode::Select, args } => self.select(args),
            InstructionData::Jump { .. } => self.edges(),
            InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Sextend, arg } => {
                self.extension(arg);
            }
            InstructionData::Unary { opcode, arg } if Effect::of(opcode) == Effect::Pure => {
                self.number(arg);
            }
            InstructionData::Binary { opcode, args } if Effect::of(opcode) == Effect::Pure => {
                self.number(args[0]);
                self.number(args[1]);
            }
            InstructionData::Load { .. } | InstructionData::Store { .. } => {
                match Access::decode(&self.func.dfg, inst) {
                    Some(access) => self.access(&access),
                    None => self.other(Effect::Barrier),
                }
            }
            ref data => {
                let opcode = data.opcode();
                self.scan.census.inspects_frame |= inspects_frame(opcode);
                self.scan.census.has_hidden_edges |= opcode == Opcode::GetExceptionHandlerAddress;
                self.scan.census.has_spectre_guard |= opcode == Opcode::SelectSpectreGuard;
                self.other(Effect::of(opcode));
            }
        }
    }

    fn other(&mut self, effect: Effect) {
        if effect == Effect::Call {
            return self.call();
        }
        for (index, &arg) in self.func.dfg.inst_args(self.inst).iter().enumerate() {
            let (arg, origin) = self.operand(arg);
            if effect == Effect::Return && index == 0 {
                self.note_returned(origin);
                self.push(Op { value: arg.into(), ..self.blank(Kind::Return) });
            } else {
                self.escape(origin, Obstacle::Escapes);
            }
        }
        match effect {
            Effect::Branch => self.edges(),
            Effect::Trap if !is_safe_division(&self.func.dfg, self.inst) => {
                self.push(self.blank(Kind::Trap))
            }
            Effect::Return if self.scan.ops.next_key() == self.first_op => {
                self.push(self.blank(Kind::Return));
            }
            Effect::Barrier => {
                self.scan.census.barriers += 1;
                self.pin_observed_slots();
                self.push(self.blank(Kind::Opaque));
            }
            Effect::Anchored => self.lifetime_marker(),
            _ => {}
        }
    }

    #[inline(always)]
    fn extension(&mut self, arg: Value) {
        let arg = self.number(arg);
        let data = &self.scan.values[arg.index()];
        if data.load.is_some() || data.is_extended_load {
            self.scan.values[self.func.dfg.first_result(self.inst).index()].is_extended_load = true;
            self.scan.extensions.push(self.inst);
            self.scan.census.has_extended_load = true;
        }
    }

    /// A returned parameter is the summary's business; it gives nobody a new way in meanwhile.
    fn note_returned(&mut self, origin: Origin) {
        let kind = origin.object().map(|it| self.scan.objects[it].kind);
        if !matches!(kind, Some(ObjectKind::Param { .. })) {
            self.escape(origin, Obstacle::Escapes);
        }
    }

    fn lifetime_marker(&mut self) {
        if let Some(&Marker { slot, .. }) = self.around.lifetimes.get(&self.inst) {
            let origin = Origin::start_of(Scan::slot_object(slot));
            let size = self.func.sized_stack_slots[slot].size;
            self.push(Op { origin, size, ..self.blank(Kind::Reset) });
        }
    }

    #[inline(always)]
    fn access(&mut self, access: &Access) {
        let is_volatile = access.flags.is_volatile(&self.func.dfg);
        self.scan.census.has_volatile |= is_volatile;
        let kind = match (access.is_store, access.is_transparent() && !is_volatile) {
            (false, true) => Kind::Load,
            (true, true) => Kind::Store,
            (false, false) => Kind::Read,
            (true, false) => Kind::Write,
        };
        let (trap, region) =
            (access.flags.trap_code(), access.flags.region().filter(|_| !is_volatile));
        let op = Op {
            trap,
            is_volatile,
            alignment: if access.flags.is_aligned() {
                bytes_in(access.ty).min(16) as u8
            } else {
                0
            },
            offset: access.offset,
            operand: access.address_operand() as u16,
            size: Some(bytes_in(access.ty)).filter(|&it| it > 0).unwrap_or(UNKNOWN_SIZE),
            region: region.into(),
            value: access.value.into(),
            ..self.blank(kind)
        };
        let origin = self.count(access.address).plus(access.offset.into());
        self.scan.census.has_untagged_access |= region.is_none();
        if access.is_store {
            let stored = self.count(access.value);
            self.escape(stored, Obstacle::Escapes);
            self.scan.census.stores += 1;
            self.scan.census.trapping_stores += u32::from(trap.is_some());
            if region.is_some() {
                self.note_tagged_store(origin);
            }
        } else {
            self.scan.census.loads += 1;
            self.scan.census.has_movable_load |= access.flags.can_move();
            self.scan.values[access.value.index()].load = self.first_op.into();
        }
        self.push_access(op, access.address, origin);
    }

    fn note_tagged_store(&mut self, origin: Origin) {
        let data = origin.object().map(|it| &mut self.scan.objects[it]);
        self.scan.census.has_tagged_store = true;
        match data.filter(|it| it.slot().is_some()) {
            Some(slot) => slot.has_tagged_store = true,
            None => self.scan.census.has_tagged_heap_store = true,
        }
    }

    /// An op of the current instruction that covers all memory.
    #[inline]
    pub(super) fn blank(&self, kind: Kind) -> Op {
        Op {
            kind,
            inst: self.inst,
            node: self.node,
            is_volatile: false,
            alignment: 0,
            may_stray: false,
            keeps_mappings: false,
            is_transfer: false,
            is_move: false,
            is_redirected: false,
            trap: None,
            has_sought_proof: false,
            address: None.into(),
            offset: 0,
            operand: 0,
            size: UNKNOWN_SIZE,
            region: None.into(),
            origin: Origin::default(),
            value: None.into(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, op: Op) {
        self.scan.ops.push(op);
    }

    #[inline(always)]
    pub(super) fn push_access(&mut self, op: Op, address: Value, origin: Origin) {
        if let Some(object) = origin.object() {
            let is_inside = origin
                .offset()
                .is_some_and(|it| self.scan.objects[object].note_access_inside(it, op.size));
            if !is_inside {
                let at = self.earliest();
                self.scan.objects[object].note_stray_access(at, origin, op.size, self.inst);
            }
        }
        self.push(Op { address: address.into(), origin, ..op });
    }

    /// The position of the first op that may run after the current instruction begins.
    #[inline]
    pub(super) fn earliest(&self) -> OpIndex {
        let cycle = self.cfg.cycle_span(self.node);
        if cycle.is_empty() { self.first_op } else { self.scan.starts[cycle.start] }
    }

    /// Counts a use of a value, and returns it without its alias, with its origin.
    #[inline(always)]
    pub(super) fn operand(&mut self, value: Value) -> (Value, Origin) {
        let value = resolve(&self.func.dfg, value);
        (value, self.count(value))
    }

    /// Counts a use of a value as a mere number, and returns it without its alias.
    #[inline(always)]
    pub(super) fn number(&mut self, value: Value) -> Value {
        let (value, origin) = self.operand(value);
        self.escape(origin, Obstacle::Escapes);
        value
    }

    #[inline(always)]
    fn count(&mut self, value: Value) -> Origin {
        let data = &mut self.scan.values[value.index()];
        data.uses = data.uses.saturating_add(1);
        data.origin
    }

    #[inline(always)]
    pub(super) fn escape(&mut self, origin: Origin, why: Obstacle) {
        if let Some(object) = origin.object() {
            self.let_escape(object, why);
        }
    }

    fn let_escape(&mut self, object: Object, why: Obstacle) {
        let (at, node) = (self.earliest(), self.node);
        let data = &mut self.scan.objects[object];
        data.let_escape(at, why, Some(self.inst));
        if let Some(slot) = data.slot().filter(|_| data.exposures.is_none_or(|it| it.1 != node)) {
            self.scan.escapes.push((slot, self.node));
        }
        data.exposures =
            Some(data.exposures.map_or((node, node), |it| (it.0.min(node), it.1.max(node))));
    }
}
