//! The state of one function while it is generated, and its beginning and end.

use super::areas::{Area, Owner};
use super::dice::Dice;
use super::idioms::{self, Idiom};
use super::interface::{Param, REACH};
use super::plan::{BUFFER, BUFFER_SIZE, Plan, Regions, SAFE_HARBOUR};
use crate::release;
use clif_memopt::Symbol;
use cranelift_codegen::ir::{
    FuncRef, Function, InstBuilder, SourceLoc, StackSlot, Type, UserFuncName, Value, types,
};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, FunctionBuilderContext, Variable};

/// Idioms nest no deeper than this.
const MAX_DEPTH: u32 = 3;

/// The habits of the imagined frontend.
#[derive(Clone, Copy)]
pub(super) struct Style {
    /// How many in a hundred of the accesses that cannot fault say so.
    pub(super) notrap: u32,
    /// The same, for accesses with a trap code or byte order of their own.
    pub(super) odd_flags: u32,
    /// The same, for accesses that leave out their region.
    pub(super) untagged_stores: u32,
    pub(super) untagged_loads: u32,
    /// The same, for the places within an idiom where another may come between.
    pub(super) interruptions: u32,
    /// The same, for accesses that are marked as volatile.
    pub(super) volatile: u32,
    pub(super) tags_regions: bool,
    pub(super) has_srclocs: bool,
}

pub(super) struct Body<'a, 'd> {
    pub(super) builder: FunctionBuilder<'a>,
    pub(super) dice: &'a mut Dice<'d>,
    pub(super) plan: &'a mut Plan,
    /// Which of the plan's functions this is.
    pub(super) index: usize,
    pub(super) style: Style,
    idioms: Vec<Idiom>,
    /// How many more idioms there may be.
    budget: u32,
    depth: u32,
    /// The memory that is in scope, and the fields of it that were used last.
    pub(super) areas: Vec<Area>,
    pub(super) recent: Vec<(Area, Type)>,
    pub(super) variables: Vec<(Type, Variable)>,
    /// The counters of the loops around this point.
    pub(super) counters: Vec<Variable>,
    /// The slots that stack maps must name at this point.
    pub(super) roots: Vec<StackSlot>,
    pub(super) imported: Vec<(Symbol, FuncRef)>,
    /// Sums up what was loaded, so that a wrong value shows in the result.
    pub(super) checksum: Variable,
    pub(super) control: Value,
    pub(super) word: Value,
    pub(super) buffer: Value,
    pub(super) perilous: Value,
    result_area: Option<Area>,
}

pub(super) fn generate(dice: &mut Dice, plan: &mut Plan, index: usize) -> Function {
    let (interface, frontend) = (plan.defined[index].clone(), plan.target.isa().frontend_config());
    let name = match &interface.symbol {
        Symbol::User(name) => UserFuncName::User(name.clone()),
        symbol => UserFuncName::testcase(symbol.to_string().trim_start_matches('%')),
    };
    let mut func = Function::with_name_signature(name, interface.signature());
    let mut context = FunctionBuilderContext::new();
    let mut body = Body::new(FunctionBuilder::new(&mut func, &mut context), dice, plan, index);
    if index == 0 && body.plan.subtraction().is_some() {
        body.return_difference();
    } else {
        body.fill_in(&interface.params);
    }
    body.builder.seal_all_blocks();
    body.builder.finalize(frontend);
    func
}

impl<'a, 'd> Body<'a, 'd> {
    fn new(
        mut builder: FunctionBuilder<'a>,
        dice: &'a mut Dice<'d>,
        plan: &'a mut Plan,
        index: usize,
    ) -> Self {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let mut param = |kind, otherwise: u64| match plan.defined[index]
            .params
            .iter()
            .position(|&it| it == kind)
        {
            Some(position) => builder.block_params(entry)[position],
            None => builder.ins().iconst(types::I64, otherwise as i64),
        };
        let (control, word) = (param(Param::Control, 0), param(Param::Word, 0));
        let (buffer, perilous) =
            (param(Param::Buffer, BUFFER), param(Param::Perilous, SAFE_HARBOUR));
        let checksum = builder.declare_var(types::I64);
        builder.def_var(checksum, word);
        let mixes = if release::UNTAGGED_IS_A_REGION { 0 } else { 15 };
        let style = Style {
            notrap: dice.pick(&[0, 50, 100, 100]),
            odd_flags: dice.pick(&[0, 0, 0, 20]),
            untagged_stores: dice.pick(&[0, 0, 0, mixes]),
            untagged_loads: if dice.percent(10) { mixes } else { 0 },
            volatile: if dice.percent(10) { 12 } else { 0 },
            interruptions: 30,
            tags_regions: plan.regions != Regions::Unused && dice.percent(85),
            has_srclocs: dice.percent(25),
        };
        // A callee is often small enough to inline.
        let is_small = index + 1 < plan.defined.len() && dice.percent(70);
        let budget = if is_small { dice.between(1, 4) } else { dice.between(3, 14) };
        let idioms = idioms::repertoire(dice, plan);
        Self {
            builder,
            dice,
            plan,
            index,
            style,
            idioms,
            budget,
            checksum,
            control,
            word,
            buffer,
            perilous,
            depth: 0,
            areas: Vec::new(),
            recent: Vec::new(),
            variables: Vec::new(),
            counters: Vec::new(),
            roots: Vec::new(),
            imported: Vec::new(),
            result_area: None,
        }
    }

    pub(super) fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    fn return_difference(&mut self) {
        let entry = self.builder.current_block().expect("it is the entry");
        let &[a, b] = self.builder.block_params(entry) else { unreachable!("it takes two words") };
        let difference = self.ins().isub(a, b);
        self.ins().return_(&[difference]);
    }

    fn fill_in(&mut self, params: &[Param]) {
        self.declare_areas(params);
        if self.index + 1 < self.plan.defined.len() && self.dice.percent(35) {
            self.leaf();
        } else {
            self.declare_slots();
        }
        while self.budget > 0 {
            self.statement();
        }
        self.leave();
    }

    fn declare_areas(&mut self, params: &[Param]) {
        let entry = self.builder.current_block().expect("it is the entry");
        for (param, value) in params.iter().zip(self.builder.block_params(entry).to_vec()) {
            let area = match *param {
                Param::Pointer { size, align, exclusive, .. } => Area {
                    align,
                    ..self.area_at(
                        value,
                        size,
                        if exclusive { Owner::Unique(value) } else { Owner::Shared },
                    )
                },
                Param::Interior(depth) => {
                    Area { offset: -(depth as i32), ..self.area_at(value, REACH, Owner::Shared) }
                }
                Param::ByValue(size) => self.area_at(value, size, Owner::Unique(value)),
                Param::Buffer => {
                    Area { align: 16, ..self.area_at(value, BUFFER_SIZE, Owner::Buffer) }
                }
                Param::Perilous => self.area_at(value, 32, Owner::Perilous),
                _ => continue,
            };
            if let Param::Pointer { is_result: true, .. } = param {
                self.initialize_fields(area);
                self.result_area = Some(area);
            }
            self.areas.push(area);
        }
    }

    /// A body that does one thing, so that its summary has much to get wrong.
    fn leaf(&mut self) {
        (self.budget, self.style.interruptions) = (0, 0);
        let endless = if self.plan.native { 2 } else { 0 };
        self.dice.pick(&idioms::LEAVES[endless..])(self);
    }

    fn declare_slots(&mut self) {
        for _ in 0..self.dice.pick(&[0, 1, 1, 2, 2, 3]) {
            let size = self.dice.pick(&[4, 8, 8, 12, 16, 16, 24, 32, 32, 32, 40, 64, 160, 300]);
            let slot = self.new_slot(size);
            if self.dice.percent(96) {
                self.initialize(slot);
            }
            self.areas.push(slot);
        }
    }

    pub(super) fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        if self.style.has_srclocs {
            self.builder.set_srcloc(SourceLoc::new(self.builder.func.dfg.num_insts() as u32));
        }
        let idiom = if self.depth < MAX_DEPTH && self.budget > 0 {
            self.dice.pick(&self.idioms)
        } else {
            self.dice.pick(&idioms::SIMPLEST)
        };
        let usual = self.style;
        if self.dice.percent(20) {
            // The textbook form, which has nothing to stop a rule from firing.
            self.style = Style { notrap: 100, odd_flags: 0, interruptions: 0, ..usual };
        }
        self.depth += 1;
        idiom(self);
        self.style = usual;
        self.depth -= 1;
    }

    pub(super) fn with_odd_flags<T>(
        &mut self,
        chance: u32,
        inside: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let usual = std::mem::replace(&mut self.style.odd_flags, chance);
        let result = inside(self);
        self.style.odd_flags = usual;
        result
    }

    /// Up to `most` idioms.
    pub(super) fn statements(&mut self, most: u32) {
        for _ in 0..self.dice.between(1, most).min(self.budget + 1) {
            self.statement();
        }
    }

    /// Sometimes puts something in the middle of an idiom, which may spoil it.
    pub(super) fn interruption(&mut self) {
        if self.depth <= MAX_DEPTH && self.dice.percent(self.style.interruptions) {
            self.statement();
        }
    }

    /// Returns the checksum, or writes it to the result buffer.
    pub(super) fn leave(&mut self) {
        if self.dice.percent(60) {
            super::accesses::load(self);
        }
        let checksum = self.builder.use_var(self.checksum);
        if let Some(area) = self.result_area {
            self.store(area.part(8, 8), checksum);
            self.ins().return_(&[]);
        } else {
            let others = self.plan.defined[self.index].returns[1..].to_vec();
            let others = others.into_iter().map(|ty| match ty.bits() {
                ..32 if self.dice.percent(60) => self.loaded_narrow(ty),
                _ => self.value(ty),
            });
            let results: Vec<_> = [checksum].into_iter().chain(others).collect();
            self.ins().return_(&results);
        }
    }
}
