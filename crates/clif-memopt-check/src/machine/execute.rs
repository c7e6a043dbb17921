//! Runs the instructions of one function.

use super::calls::Exit;
use super::code::{Body, number_of, symbol_of};
use super::trace::{Exception, Moment};
#[cfg(feature = "interpreter")]
use super::upstream::Calculator;
use super::value::{Val, Vals, ones};
use super::{Machine, Stop, arithmetic, integers, narrow};
use crate::release;
use crate::world::{CODE, DATA};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Endianness, ExceptionTable, ExceptionTableItem, Function,
    GlobalValueData, Inst, InstructionData, Opcode, TrapCode, Type, Value, types,
};

/// A call counts as this many instructions, for its frame and its arguments.
const CALL_WEIGHT: u64 = 10;

/// The SSA values of one call.
struct Registers<'a> {
    func: &'a Function,
    values: Vec<Val>,
    /// Whether a value has changed since this was last cleared.
    changed: bool,
    #[cfg(feature = "interpreter")]
    calculator: Option<Calculator<'a>>,
}

impl Registers<'_> {
    #[cfg(feature = "interpreter")]
    fn ask_cranelift(&mut self, inst: Inst, args: &[Val]) -> Option<Result<Vals, TrapCode>> {
        self.calculator.get_or_insert_with(|| Calculator::new(self.func)).evaluate(inst, args)
    }

    #[cfg(not(feature = "interpreter"))]
    fn ask_cranelift(&self, _: Inst, _: &[Val]) -> Option<Result<Vals, TrapCode>> {
        None
    }

    fn get(&self, name: Value) -> Val {
        self.values[self.func.dfg.resolve_aliases(name).as_u32() as usize]
    }

    fn set(&mut self, names: &[Value], values: &[Val]) {
        for (name, value) in names.iter().zip(values) {
            let register = &mut self.values[name.as_u32() as usize];
            self.changed = self.changed || register != value;
            *register = *value;
        }
    }

    /// Passes a branch's arguments. A `try_call` has `produced` results or an exception.
    fn branch(&mut self, to: &BlockCall, produced: &[Val]) -> Block {
        let dfg = &self.func.dfg;
        let argument = |arg| match arg {
            BlockArg::Value(name) => self.get(name),
            BlockArg::TryCallRet(i) | BlockArg::TryCallExn(i) => produced[i as usize],
        };
        let args: Vals = to.args(&dfg.value_lists).map(argument).collect();
        let block = to.block(&dfg.value_lists);
        self.set(dfg.block_params(block), &args);
        block
    }
}

impl<'a> Machine<'a> {
    /// Runs the function of the innermost frame until it leaves.
    pub(super) fn execute(&mut self, body: &'a Body<'a>, args: &[Val]) -> Result<Exit<'a>, Stop> {
        let func = body.func;
        let values = vec![Val::default(); func.dfg.num_values()];
        let mut registers = Registers {
            func,
            values,
            changed: false,
            #[cfg(feature = "interpreter")]
            calculator: None,
        };
        let block = func.layout.entry_block().ok_or(Stop::undefined("it has no body"))?;
        registers.set(func.dfg.block_params(block), args);
        self.pass_lives(block, true);
        let mut saved = None;
        let mut next = func.layout.first_inst(block);
        loop {
            match self.run_from(next, &mut registers, &mut saved) {
                Err(Stop::LongJump) if let Some((setjmp, values)) = saved.take() => {
                    self.frames.last_mut().expect("the caller made a frame").setjmp = None;
                    registers.values = values;
                    registers.set(func.dfg.inst_results(setjmp), &[Val::known(1u8)]);
                    next = func.layout.next_inst(setjmp);
                }
                exit => return exit,
            }
        }
    }

    /// Runs from `next` on. A call of `setjmp` leaves itself and the registers in `saved`.
    fn run_from(
        &mut self,
        mut next: Option<Inst>,
        registers: &mut Registers<'a>,
        saved: &mut Option<(Inst, Vec<Val>)>,
    ) -> Result<Exit<'a>, Stop> {
        let func = registers.func;
        let mut args = Vals::new();
        self.fuel = self.fuel.checked_sub(1).ok_or(Stop::OutOfFuel)?;
        loop {
            let inst = next.expect("the verifier checks that each block has a terminator");
            if std::mem::take(&mut registers.changed) {
                self.idle_load = None;
            }
            self.frames.last_mut().expect("the caller made a frame").inst = inst;
            args.clear();
            func.dfg.inst_args(inst).iter().for_each(|&name| args.push(registers.get(name)));
            let opcode = func.dfg.insts[inst].opcode();
            self.executed += if opcode.is_call() { CALL_WEIGHT } else { 1 };
            match opcode {
                Opcode::Return => {
                    self.extend(&mut args, &func.signature.returns);
                    return Ok(Exit::Return(args));
                }
                _ if opcode.is_return() => {
                    self.lost_srcloc |= !self.has_srcloc();
                    return Ok(Exit::TailCall(self.call_at(inst, &args)?));
                }
                _ if opcode.is_branch() => {
                    let block = self.branch(inst, &args, registers)?;
                    self.pass_lives(block, false);
                    next = func.layout.first_inst(block);
                    self.fuel = self.fuel.checked_sub(1).ok_or(Stop::OutOfFuel)?;
                }
                _ => {
                    self.step(inst, &args, registers).map_err(|stop| blame(stop, func, inst))?;
                    if self.frame().setjmp == Some(inst) {
                        *saved = Some((inst, registers.values.clone()));
                    }
                    next = func.layout.next_inst(inst);
                }
            }
        }
    }

    fn branch(
        &mut self,
        inst: Inst,
        args: &[Val],
        registers: &mut Registers,
    ) -> Result<Block, Stop> {
        let dfg = &registers.func.dfg;
        let arbitrary = || Stop::undefined("a branch depends on arbitrary bits");
        let to = match &dfg.insts[inst] {
            InstructionData::Jump { destination, .. } => destination,
            InstructionData::Brif { blocks, .. } => {
                &blocks[usize::from(!args[0].truth().ok_or_else(arbitrary)?)]
            }
            InstructionData::BranchTable { table, .. } => {
                let index = args[0].exact().ok_or_else(arbitrary)? as usize;
                let branches = dfg.jump_tables[*table].all_branches();
                branches.get(index + 1).unwrap_or(&branches[0])
            }
            data => {
                let table = data.exception_table().expect("the other branches are `try_call`s");
                return self.try_call(inst, table, args, registers);
            }
        };
        Ok(registers.branch(to, &[]))
    }

    fn try_call(
        &mut self,
        inst: Inst,
        table: ExceptionTable,
        args: &[Val],
        registers: &mut Registers,
    ) -> Result<Block, Stop> {
        let table = &registers.func.dfg.exception_tables[table];
        match self.call_at(inst, args).and_then(|call| self.call(call)) {
            Ok(results) => Ok(registers.branch(table.normal_return(), &results)),
            Err(Stop::Throw(exception @ Exception { tag, payload })) => {
                let handler = table.items().find_map(|item| match item {
                    ExceptionTableItem::Tag(caught, to) if caught.as_u32() == tag => Some(to),
                    ExceptionTableItem::Default(to) => Some(to),
                    _ => None,
                });
                let payloads = [Val::known(payload), Val::known(!payload)];
                Ok(registers.branch(&handler.ok_or(Stop::Throw(exception))?, &payloads))
            }
            Err(stop) => Err(stop),
        }
    }

    fn step(
        &mut self,
        inst: Inst,
        args: &[Val],
        registers: &mut Registers<'a>,
    ) -> Result<(), Stop> {
        let func = registers.func;
        let (data, names) = (&func.dfg.insts[inst], func.dfg.inst_results(inst));
        let type_of =
            |names: &[Value]| names.first().map_or(types::INVALID, |&it| func.dfg.value_type(it));
        let (ty, from) = (type_of(names), type_of(func.dfg.inst_args(inst)));
        if ty.is_dynamic_vector() || from.is_dynamic_vector() || ty.bytes().max(from.bytes()) > 16 {
            return Err(Stop::Unsupported("the interpreter lacks vectors of that size".into()));
        }
        let opcode = data.opcode();
        let mut result = match *data {
            InstructionData::Load { offset, .. } => {
                self.load(&args[0].offset(offset.into()), ty)?
            }
            InstructionData::Store { offset, .. } => {
                return self.store(&args[1].offset(offset.into()), &args[0], from);
            }
            InstructionData::StackAddr { stack_slot, offset, .. } if ty == types::I64 => {
                let object = self.frame().objects.start + stack_slot.as_u32() as usize;
                self.memory.pointer_to(object).offset(offset.into())
            }
            InstructionData::StackAddr { .. } => {
                return Err(Stop::Unsupported("the interpreter's pointers have 64 bits".into()));
            }
            InstructionData::FuncAddr { func_ref, .. } => {
                let callee = self.frame().body.callee(func_ref);
                let address = CODE + (number_of(&callee.symbol) & 0xff_ffff_fff0);
                self.function_addresses.push((address, callee));
                Val::known(address)
            }
            InstructionData::UnaryGlobalValue { global_value, .. } => {
                self.symbol_address(func, &func.global_values[global_value])?
            }
            InstructionData::Trap { code, .. } => return Err(self.trap(code)),
            InstructionData::CondTrap { code, .. } => {
                let truth =
                    args[0].truth().ok_or(Stop::undefined("a trap depends on arbitrary bits"))?;
                return if truth == (opcode == Opcode::Trapnz) {
                    Err(self.trap(code))
                } else {
                    Ok(())
                };
            }
            InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => {
                let call = self.call_at(inst, args)?;
                registers.set(names, &self.call(call)?);
                return Ok(());
            }
            _ => match opcode {
                Opcode::Nop => return Ok(()),
                // Only its tags let a debugger find it.
                Opcode::SequencePoint if !func.debug_tags.has(inst) => return Ok(()),
                Opcode::Fence | Opcode::SequencePoint | Opcode::Debugtrap => {
                    return self.barrier(Moment::Barrier(opcode));
                }
                _ if Some(opcode) == release::INTERRUPT_POLL => {
                    self.barrier(Moment::Barrier(opcode))?;
                    args[0]
                }
                Opcode::AtomicLoad | Opcode::AtomicRmw | Opcode::AtomicCas => {
                    self.atomic(args, ty)?
                }
                Opcode::AtomicStore => self.atomic(args, from)?,
                Opcode::GetPinnedReg => self.pinned_register,
                Opcode::SetPinnedReg => std::mem::replace(&mut self.pinned_register, args[0]),
                Opcode::GetFramePointer | Opcode::GetStackPointer | Opcode::GetReturnAddress => {
                    Val::new(0, if self.replay.is_none() { ones(64) } else { 0 })
                }
                Opcode::Bitcast if is_big_endian(func, inst) => {
                    reverse_lanes(&reverse_lanes(&args[0], from), ty)
                }
                Opcode::Bitcast => args[0],
                Opcode::Isplit => {
                    let half = ty.bytes() as usize;
                    registers.set(names, &[args[0].lane(0, half), args[0].lane(1, half)]);
                    return Ok(());
                }
                _ => match arithmetic::evaluate(data, ty, from, args, &mut self.memory)
                    .or_else(|| integers::constant(&func.dfg, data))
                {
                    Some(result) => result,
                    None => return self.calculate(inst, ty, args, registers),
                },
            },
        };
        result.is_clean = narrow::is_narrow(ty) && self.is_clean(opcode, ty, from, args);
        registers.set(names, &[result]);
        Ok(())
    }

    fn calculate(
        &mut self,
        inst: Inst,
        ty: Type,
        args: &[Val],
        registers: &mut Registers<'a>,
    ) -> Result<(), Stop> {
        let func = registers.func;
        let opcode = func.dfg.insts[inst].opcode();
        if opcode.can_trap() && args.iter().any(|arg| arg.arbitrary != 0) {
            return Err(Stop::undefined("a trap depends on arbitrary bits"));
        }
        let results = match integers::evaluate(opcode, ty, args) {
            Some(results) => results,
            None => registers
                .ask_cranelift(inst, args)
                .ok_or_else(|| Stop::Unsupported(format!("the interpreter lacks `{opcode}`")))?,
        };
        let mut results = results.map_err(|code| self.trap(code))?;
        if self.replay.is_some() {
            results.iter_mut().for_each(|result| result.arbitrary = 0);
        }
        registers.set(func.dfg.inst_results(inst), &results);
        Ok(())
    }

    fn symbol_address(&mut self, func: &Function, data: &GlobalValueData) -> Result<Val, Stop> {
        let GlobalValueData::Symbol { name, offset, .. } = data else {
            return Err(Stop::undefined("its global value is no symbol"));
        };
        let symbol = symbol_of(func, name);
        let address = DATA.start + (number_of(&symbol) & 0xfff_ff00_0000);
        if let Some(bytes) = self.code.facts.constant_bytes(&symbol) {
            self.memory.define_constant(address, bytes);
        }
        if !self.symbol_addresses.iter().any(|it| it.0 == address) {
            self.symbol_addresses.push((address, symbol));
        }
        Ok(Val::known(address).offset(offset.bits()))
    }
}

pub(super) fn is_big_endian(func: &Function, inst: Inst) -> bool {
    let flags = func.dfg.insts[inst].memflags().map(|flags| func.dfg.mem_flags[flags]);
    flags.is_some_and(|flags| flags.explicit_endianness() == Some(Endianness::Big))
}

/// Reverses the bytes within each lane.
pub(super) fn reverse_lanes(value: &Val, ty: types::Type) -> Val {
    let mut bytes = value.bytes();
    let bytes = &mut bytes[..ty.bytes() as usize];
    bytes.chunks_mut(ty.lane_type().bytes() as usize).for_each(<[_]>::reverse);
    Val::from_bytes(bytes)
}

/// Names the innermost instruction that was undefined.
fn blame(stop: Stop, func: &Function, inst: Inst) -> Stop {
    match stop {
        Stop::Undefined(why) if !why.contains('`') => {
            Stop::Undefined(format!("{why}, at `{}` in {}", func.dfg.display_inst(inst), func.name))
        }
        stop => stop,
    }
}
