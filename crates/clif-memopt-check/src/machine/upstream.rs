//! Pure instructions, evaluated by Cranelift's interpreter.

use super::value::{Val, Vals, ones};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, Inst, InstructionData, MemFlagsData, Opcode,
    StackSlot, TrapCode, Type, types,
};
use cranelift_interpreter::address::{Address, AddressSize};
use cranelift_interpreter::frame::Frame;
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::LibCallHandler;
use cranelift_interpreter::state::{InterpreterFunctionRef, MemoryError, State};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Evaluates the pure instructions of one function.
pub(super) struct Calculator<'a> {
    frame: Frame<'a>,
}

impl<'a> Calculator<'a> {
    pub(super) fn new(func: &'a Function) -> Self {
        Self { frame: Frame::new(func) }
    }

    /// The results of `inst`, or the code with which it traps; `None` if it lacks the instruction.
    pub(super) fn evaluate(&mut self, inst: Inst, args: &[Val]) -> Option<Result<Vals, TrapCode>> {
        let dfg = &self.frame.function().dfg;
        let opcode = dfg.insts[inst].opcode();
        let arbitrary = args.iter().any(|arg| arg.arbitrary != 0);
        let mut operands = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
        let has_rare_floats =
            operands.any(|&it| matches!(dfg.value_type(it).lane_type(), types::F16 | types::F128));
        if !is_implemented(&dfg.insts[inst]) || has_rare_floats {
            return None;
        }
        for (&name, arg) in dfg.inst_args(inst).iter().zip(args) {
            let ty = dfg.value_type(name);
            self.frame.set(name, DataValue::read_from_slice_le(&arg.bits.to_le_bytes(), ty));
        }
        // `step` panics on the combinations of opcode and type that it lacks.
        let flow =
            catch_unwind(AssertUnwindSafe(|| step(self, DfgInstructionContext::new(inst, dfg))));
        match flow {
            Ok(Ok(ControlFlow::Assign(results))) => {
                let types = dfg.inst_results(inst).iter().map(|&name| dfg.value_type(name));
                let convert = |(value, ty)| result(opcode, value, ty, arbitrary);
                Some(Ok(results.iter().zip(types).map(convert).collect()))
            }
            Ok(Ok(ControlFlow::Trap(CraneliftTrap::User(code)))) => Some(Err(code)),
            _ => None,
        }
    }
}

fn is_implemented(data: &InstructionData) -> bool {
    use Opcode::*;
    let needs_a_machine = matches!(
        data,
        InstructionData::NullAry { .. }
            | InstructionData::DynamicStackAddr { .. }
            | InstructionData::ExceptionHandlerAddress { .. }
    );
    let is_missing = matches!(
        data.opcode(),
        StackSwitch
            | AvgRound
            | ExtractVector
            | Blendv
            | X86Pshufb
            | X86Pmulhrsw
            | X86Pmaddubsw
            | X86Cvtt2dq
    );
    !needs_a_machine && !is_missing
}

fn result(opcode: Opcode, value: &DataValue, ty: Type, arbitrary: bool) -> Val {
    use Opcode::*;
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    let bits = u128::from_le_bytes(bytes) & ones(ty.bits());
    let chooses_nans = matches!(
        opcode,
        Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fmin | Fmax | Ceil | Floor | Trunc | Nearest
    ) || matches!(opcode, Fpromote | Fdemote | Fvdemote | FvpromoteLow);
    match (arbitrary, chooses_nans) {
        (true, _) => Val::new(bits, ones(ty.bits())),
        (false, true) => Val::new(bits, nan_lanes(bits, ty)),
        (false, false) => Val::known(bits),
    }
}

/// A mask of the lanes that hold a NaN, whose sign and payload arithmetic leaves open.
fn nan_lanes(bits: u128, ty: Type) -> u128 {
    let width = ty.lane_bits();
    let fraction = if ty.lane_type() == types::F32 { 23 } else { 52 };
    let infinity = ones(width - 1) & !ones(fraction);
    let shifts = (0..ty.lane_count()).map(|lane| lane * width);
    let nans = shifts.filter(|&shift| bits >> shift & ones(width - 1) > infinity);
    nans.fold(0, |mask, shift| mask | ones(width) << shift)
}

const NOT_PURE: &str = "the machine runs calls and memory accesses itself";

impl<'a> State<'a> for Calculator<'a> {
    fn get_current_function(&self) -> &'a Function {
        self.frame.function()
    }
    fn current_frame_mut(&mut self) -> &mut Frame<'a> {
        &mut self.frame
    }
    fn current_frame(&self) -> &Frame<'a> {
        &self.frame
    }
    fn get_function(&self, _: FuncRef) -> Option<&'a Function> {
        unreachable!("{NOT_PURE}")
    }
    fn get_libcall_handler(&self) -> LibCallHandler {
        unreachable!("{NOT_PURE}")
    }
    fn push_frame(&mut self, _: &'a Function) {
        unreachable!("{NOT_PURE}")
    }
    fn pop_frame(&mut self) {
        unreachable!("{NOT_PURE}")
    }
    fn stack_address(&self, _: AddressSize, _: StackSlot, _: u64) -> Result<Address, MemoryError> {
        unreachable!("{NOT_PURE}")
    }
    fn checked_load(&self, _: Address, _: Type, _: MemFlagsData) -> Result<DataValue, MemoryError> {
        unreachable!("{NOT_PURE}")
    }
    fn checked_store(
        &mut self,
        _: Address,
        _: DataValue,
        _: MemFlagsData,
    ) -> Result<(), MemoryError> {
        unreachable!("{NOT_PURE}")
    }
    fn function_address(&self, _: AddressSize, _: &ExternalName) -> Result<Address, MemoryError> {
        unreachable!("{NOT_PURE}")
    }
    fn get_function_from_address(&self, _: Address) -> Option<InterpreterFunctionRef<'a>> {
        unreachable!("{NOT_PURE}")
    }
    fn resolve_global_value(&self, _: GlobalValue) -> Result<DataValue, MemoryError> {
        unreachable!("{NOT_PURE}")
    }
    fn get_pinned_reg(&self) -> DataValue {
        unreachable!("{NOT_PURE}")
    }
    fn set_pinned_reg(&mut self, _: DataValue) {
        unreachable!("{NOT_PURE}")
    }
}
