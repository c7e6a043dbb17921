//! Idioms of calls.

use super::areas::{Area, Owner};
use super::body::Body;
use super::interface::{Interface, Param, REACH};
use super::plan::{Regions, SHARED};
use crate::world::TRANSIENT;
use clif_memopt::Symbol;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, BlockArg, ExceptionTableData, ExceptionTableItem, ExceptionTag, ExtFuncData,
    ExternalName, FuncRef, Inst, InstBuilder, Signature, Type, UserStackMapEntry, Value,
};
use cranelift_codegen::isa::CallConv;

/// A call that may recurse drops this many bits of the control word, and needs some left.
const RECURSION_SHIFT: i64 = 13;

impl Body<'_, '_> {
    pub(super) fn import(
        &mut self,
        symbol: &Symbol,
        signature: impl FnOnce() -> Signature,
    ) -> FuncRef {
        if let Some(known) = self.imported.iter().find(|it| it.0 == *symbol) {
            return known.1;
        }
        let name = match symbol {
            Symbol::User(name) => {
                ExternalName::User(self.builder.func.declare_imported_user_function(name.clone()))
            }
            _ => symbol.to_string().trim_start_matches('%').parse().expect("any name parses"),
        };
        let signature = self.builder.import_signature(signature());
        let patchable =
            self.builder.func.dfg.signatures[signature].call_conv == CallConv::PreserveAll;
        let callee = self.builder.import_function(ExtFuncData {
            name,
            signature,
            colocated: patchable,
            patchable,
        });
        self.imported.push((symbol.clone(), callee));
        callee
    }

    pub(super) fn add_stack_map(&mut self, call: Inst) {
        for &slot in &self.roots {
            self.builder
                .func
                .dfg
                .append_user_stack_map_entry(call, UserStackMapEntry { ty: I64, slot, offset: 0 });
        }
    }

    pub(super) fn finish_call(&mut self, call: Inst) -> Vec<Value> {
        self.add_stack_map(call);
        self.builder.inst_results(call).to_vec()
    }

    /// Calls a function of the C library, or another that a preset describes.
    pub(super) fn call_named(
        &mut self,
        name: &str,
        args: &[Value],
        returns: &[Type],
    ) -> Vec<Value> {
        let params = args.iter().map(|&arg| AbiParam::new(self.type_of(arg))).collect();
        let returns = returns.iter().map(|&ty| AbiParam::new(ty)).collect();
        let callee = self.import(&name.into(), || Signature {
            params,
            returns,
            call_conv: CallConv::SystemV,
        });
        let call = self.ins().call(callee, args);
        self.finish_call(call)
    }

    /// Whether a callee may take an area for ordinary shared memory.
    fn is_passable(&mut self) -> impl Fn(Area) -> bool + use<> {
        let shared = (self.plan.regions == Regions::ModuleWide).then(|| self.region(1));
        move |area| {
            !matches!(area.owner, Owner::Buffer | Owner::Perilous)
                && shared.is_none_or(|shared| area.region.is_none() || area.region == shared)
        }
    }

    /// The memory for a pointer argument. A tail call must not be given any in this frame.
    fn argument_area(&mut self, size: u32, align: u32, exclusive: bool, is_tail: bool) -> Area {
        let is_passable = self.is_passable();
        let found =
            self.find(size, |it| is_passable(it) && (!is_tail || it.owner == Owner::Shared));
        match found.filter(|it| !exclusive && it.is_aligned(align)) {
            Some(area) => area,
            None if is_tail => {
                let address = self.int(I64, SHARED as i64);
                self.area_at(address, size, Owner::Shared)
            }
            None => {
                let slot = self.new_slot(size);
                self.initialize(slot);
                slot
            }
        }
    }

    /// The arguments of a call, and the area that the first points to, which may be `given`.
    fn arguments(
        &mut self,
        callee: &Interface,
        given: Option<Area>,
        is_tail: bool,
    ) -> (Vec<Value>, Option<Area>) {
        let mut first = None;
        let mut argument = |(index, &param): (usize, &Param)| {
            let area = match (param, given) {
                (Param::Pointer { .. } | Param::ByValue(_), Some(area)) if index == 0 => area,
                (Param::Pointer { size, align, exclusive, .. }, _) => {
                    self.argument_area(size, align, exclusive, is_tail)
                }
                (Param::Interior(depth), _) => {
                    self.argument_area(REACH, 1, false, is_tail).part(depth, 0)
                }
                (Param::ByValue(size), _) if self.dice.percent(60) => {
                    let (copy, original) = (self.new_slot(size), self.span(size, true));
                    self.copy(copy, original);
                    copy
                }
                (Param::ByValue(size), _) => self.span(size, true),
                _ => return self.plain_argument(callee, param),
            };
            first = first.or((index == 0).then_some(area));
            self.pointer(area)
        };
        (callee.params.iter().enumerate().map(&mut argument).collect(), first)
    }

    fn plain_argument(&mut self, callee: &Interface, param: Param) -> Value {
        let control = self.control;
        match param {
            Param::Buffer => self.buffer,
            Param::Perilous => self.perilous,
            Param::Control if self.may_recurse(callee) => {
                self.ins().ushr_imm_u(control, RECURSION_SHIFT)
            }
            Param::Control if self.dice.percent(25) => {
                let bits = self.dice.noise() as i64 & 0xfff;
                self.int(I32, bits)
            }
            Param::Control => control,
            Param::Length(most) if self.dice.percent(25) => self.wide_selector(most),
            Param::Length(most) => self.int(I64, most.into()),
            Param::Narrow(ty) => self.value(ty),
            _ => self.value(I64),
        }
    }

    fn may_recurse(&self, callee: &Interface) -> bool {
        self.plan.defined[self.index..].iter().any(|it| it.symbol == callee.symbol)
    }

    /// The address of a callee that is called indirectly, or else a reference to it.
    fn target(&mut self, callee: &Interface) -> Result<FuncRef, Value> {
        if let Symbol::Address(address) = callee.symbol {
            return Err(self.int(I64, address as i64));
        }
        let direct = self.import(&callee.symbol, || callee.signature());
        if self.dice.percent(92) {
            return Ok(direct);
        }
        let (address, holder) = (self.ins().func_addr(I64, direct), self.new_slot(8));
        self.store_pointer(holder, address);
        Err(self.load_pointer(holder))
    }

    pub(super) fn call(&mut self, callee: &Interface, given: Option<Area>) {
        if self.dice.percent(5) {
            return call_with_handler(self, callee, given);
        }
        let (args, first) = self.arguments(callee, given, false);
        let call = match self.target(callee) {
            Ok(direct) => self.ins().call(direct, &args),
            Err(address) => {
                let signature = self.builder.import_signature(callee.signature());
                self.ins().call_indirect(signature, address, &args)
            }
        };
        let results = self.finish_call(call);
        self.use_results(callee, &results, first);
    }

    fn use_results(&mut self, callee: &Interface, results: &[Value], first: Option<Area>) {
        match first {
            Some(area) if callee.returns_pointer && self.dice.percent(50) => {
                let (field, ty) = self.field_in_passing(area.through(results[0]));
                self.touch(field, ty);
            }
            Some(area) if callee.returns_pointer || self.dice.percent(40) => self.inspect(area),
            _ => {}
        }
        if !callee.returns_pointer && self.dice.percent(65) {
            results.iter().for_each(|&result| self.consume(result));
            if let [_, second] = *results
                && self.type_of(second) == self.plan.narrow
            {
                self.call_named("narrow", &[second], &[]);
            }
        }
    }

    /// An import or an earlier function that passes the test.
    fn some_callee(&mut self, test: impl Fn(&Interface) -> bool) -> Option<Interface> {
        let earlier = &self.plan.defined[..self.index];
        let all = self.plan.imports.iter().chain(earlier).chain(earlier);
        let fitting: Vec<_> = all.filter(|it| test(it)).collect();
        (!fitting.is_empty()).then(|| self.dice.pick(&fitting).clone())
    }

    pub(super) fn pass_to_some_callee(&mut self, area: Area) {
        let fits = |it: &Interface| match it.params[0] {
            Param::Pointer { size, align, exclusive, .. } => {
                size <= area.size && area.offset % align as i32 == 0 && !exclusive
            }
            Param::ByValue(size) => size <= area.size,
            _ => false,
        };
        if let Some(callee) = self.some_callee(fits).filter(|_| self.is_passable()(area)) {
            self.call(&callee, Some(area));
        }
    }

    /// A callee and a new slot for its first parameter.
    pub(super) fn callee_and_temporary(
        &mut self,
        test: impl Fn(&Interface) -> bool,
    ) -> Option<(Interface, Area)> {
        let size = |it: &Interface| match it.params[0] {
            Param::Pointer { size, .. } | Param::ByValue(size) => Some(size),
            _ => None,
        };
        let callee = self.some_callee(|it| size(it).is_some() && test(it))?;
        let slot = self.new_slot(size(&callee)?);
        Some((callee, slot))
    }
}

/// Calls an import.
pub(super) fn plain(body: &mut Body) {
    let callee = body.dice.pick(&body.plan.imports);
    body.call(&callee, None);
}

/// Calls a function of the module; perhaps this one or a later one, while the control word lasts.
pub(super) fn defined(body: &mut Body) {
    if body.index > 0 && body.dice.percent(90) {
        let callee = body.dice.pick(&body.plan.defined[..body.index]);
        body.call(&callee, None);
    } else if body.dice.percent(20) {
        let (callee, control) = (body.dice.pick(&body.plan.defined[body.index..]), body.control);
        let rest = body.ins().ushr_imm_u(control, RECURSION_SHIFT);
        body.if_then(rest, |body| body.call(&callee, None));
    } else {
        super::accesses::update(body);
    }
}

/// Uses a field before, between and after calls to one function, which may be given the field.
pub(super) fn around_calls(body: &mut Body) {
    let callee = match body.index {
        0 => body.dice.pick(&body.plan.imports),
        earlier => body.dice.pick(&body.plan.defined[..earlier]),
    };
    let given = match callee.params[0] {
        Param::Pointer { size, align, exclusive, .. } => {
            Some(body.argument_area(size, align, exclusive, false))
        }
        _ => None,
    };
    let (field, ty) = match given.filter(|_| body.dice.percent(60)) {
        Some(area) => body.field_in_passing(area.part(0, 8)),
        None => body.field(),
    };
    body.touch(field, ty);
    for _ in 0..body.dice.between(1, 2) {
        body.call(&callee, given);
        body.touch(field, ty);
    }
}

/// Memory is proved accessible, and is then used after a call that may unmap it.
pub(super) fn across_unmapping(body: &mut Body) {
    let address = body.int(I64, TRANSIENT.start as i64);
    let area = body.area_at(address, 8, Owner::Perilous);
    body.touch(area, I64);
    plain(body);
    // Only a fault shows the first of these stores.
    let witness = body.span(8, true);
    body.assign(witness, I64);
    body.work_on(area);
    body.assign(witness, I64);
}

/// Ends the block with a tail call, if there is a function that allows one.
pub(super) fn tail_call(body: &mut Body) -> bool {
    let is_shared =
        |it: &Interface| matches!(it.params[0], Param::Pointer { exclusive: false, .. });
    let Some(callee) = body.some_callee(|it| it.convention == CallConv::Tail && is_shared(it))
    else {
        return false;
    };
    let (args, _) = body.arguments(&callee, None, true);
    match body.target(&callee) {
        Ok(direct) => body.ins().return_call(direct, &args),
        Err(address) => {
            let signature = body.builder.import_signature(callee.signature());
            body.ins().return_call_indirect(signature, address, &args)
        }
    };
    true
}

/// A callee fills a temporary, which is then copied to where it belongs.
pub(super) fn result_through_temporary(body: &mut Body) {
    let wants_result = body.dice.percent(85);
    let Some((callee, slot)) = body.callee_and_temporary(|it| it.fills_first() || !wants_result)
    else {
        return plain(body);
    };
    if !callee.fills_first() || body.dice.percent(10) {
        body.initialize(slot);
    }
    let (destination, is_new) = (body.span(slot.size, false), body.dice.percent(30));
    if body.dice.percent(50) {
        // This proves the destination writable, and gives the callee something to see there.
        body.initialize_fields(destination);
    }
    body.call(&callee, Some(slot));
    body.rare_interruption();
    let destination = if is_new { body.new_slot(slot.size) } else { destination };
    body.copy(destination, slot);
    if is_new {
        body.pass_to_some_callee(destination);
        body.work_on(destination);
    }
}

/// An aggregate is copied, so that a callee can have the copy.
pub(super) fn argument_through_temporary(body: &mut Body) {
    let Some((callee, slot)) = body.callee_and_temporary(|it| !it.fills_first()) else {
        return plain(body);
    };
    let original = body.span(slot.size, true);
    body.copy(slot, original);
    body.interruption();
    body.call(&callee, Some(slot));
}

pub(super) fn try_call(body: &mut Body) {
    if let Some(callee) = body.some_callee(|_| true) {
        call_with_handler(body, &callee, None);
    }
}

fn call_with_handler(body: &mut Body, callee: &Interface, given: Option<Area>) {
    let (args, first) = body.arguments(callee, given, false);
    let target = body.target(callee);
    let [normal, handler, join] = body.blocks();
    let results: Vec<_> =
        callee.returns.iter().map(|&ty| body.builder.append_block_param(normal, ty)).collect();
    let payload = body.builder.append_block_param(handler, I64);
    let signature = match target {
        Ok(direct) => body.builder.func.dfg.ext_funcs[direct].signature,
        Err(_) => body.builder.import_signature(callee.signature()),
    };
    let dfg = &mut body.builder.func.dfg;
    let returned: Vec<_> = (0..results.len() as u32).map(BlockArg::TryCallRet).collect();
    let (to_normal, to_handler) =
        (dfg.block_call(normal, &returned), dfg.block_call(handler, &[BlockArg::TryCallExn(0)]));
    let items = match body.dice.below(3) {
        0 => vec![
            ExceptionTableItem::Context(body.word),
            ExceptionTableItem::Tag(ExceptionTag::from_u32(1), to_handler),
        ],
        1 => vec![
            ExceptionTableItem::Tag(ExceptionTag::from_u32(0), dfg.block_call(join, &[])),
            ExceptionTableItem::Default(to_handler),
        ],
        _ => vec![ExceptionTableItem::Default(to_handler)],
    };
    let table = dfg.exception_tables.push(ExceptionTableData::new(signature, to_normal, items));
    let call = match target {
        Ok(direct) => body.ins().try_call(direct, &args, table),
        Err(address) => body.ins().try_call_indirect(address, &args, table),
    };
    body.add_stack_map(call);
    body.arm(normal, join, |body| {
        body.use_results(callee, &results, first);
        body.interruption();
    });
    body.arm(handler, join, |body| {
        body.consume(payload);
        super::accesses::load(body);
        body.interruption();
    });
    body.builder.switch_to_block(join);
}
