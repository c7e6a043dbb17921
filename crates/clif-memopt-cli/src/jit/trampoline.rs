//! Calls a function of any signature from Rust. The arguments come from an array of cells, and
//! the results go back into it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::TargetIsa;

/// Room for any `DataValue`.
const CELL_BYTES: usize = 16;

/// Builds `extern "C" fn(callee, cells)`.
pub(super) fn build(callee: &Signature, isa: &dyn TargetIsa) -> Function {
    let pointer = isa.pointer_type();
    let mut func = Function::new();
    func.signature = Signature::new(isa.default_call_conv());
    func.signature.params = vec![AbiParam::new(pointer); 2];
    let signature = func.import_signature(callee.clone());
    let block = func.dfg.make_block();
    let [address, cells] = [(); 2].map(|()| func.dfg.append_block_param(block, pointer));

    let mut at = FuncCursor::new(&mut func);
    at.insert_block(block);
    let flags = MemFlagsData::new().with_notrap();
    let offsets = || (0..).step_by(CELL_BYTES);
    let params = callee.params.iter().zip(offsets());
    let arguments: Vec<_> = params
        .map(|(param, offset)| at.ins().load(param.value_type, flags, cells, offset))
        .collect();

    // Cranelift never saves the pinned register, but our caller counts on it.
    let pinned = isa.flags().enable_pinned_reg().then(|| at.ins().get_pinned_reg(pointer));
    let call = at.ins().call_indirect(signature, address, &arguments);
    if let Some(pinned) = pinned {
        at.ins().set_pinned_reg(pinned);
    }

    for (result, offset) in at.func.dfg.inst_results(call).to_vec().into_iter().zip(offsets()) {
        at.ins().store(flags, result, cells, offset);
    }
    at.ins().return_(&[]);
    func
}

/// Puts the arguments into cells, with enough of them for the results too.
pub(super) fn pack(arguments: &[DataValue], callee: &Signature) -> Vec<u8> {
    let mut cells = vec![0; CELL_BYTES * callee.params.len().max(callee.returns.len())];
    for (argument, cell) in arguments.iter().zip(cells.chunks_mut(CELL_BYTES)) {
        argument.write_to_slice_ne(cell);
    }
    cells
}

/// Takes the results out of the cells.
pub(super) fn unpack(cells: &[u8], callee: &Signature) -> Vec<DataValue> {
    let results = callee.returns.iter().zip(cells.chunks(CELL_BYTES));
    results.map(|(result, cell)| DataValue::read_from_slice_ne(cell, result.value_type)).collect()
}

/// # Safety
///
/// `entry` must be the code of [`build`], and `cells` the result of [`pack`], for the signature
/// of `callee`. No parameter or result may be larger than a cell.
pub(super) unsafe fn call(entry: *const u8, callee: *const u8, cells: &mut [u8]) {
    // SAFETY: this is the signature that `build` gives it.
    let entry: extern "C" fn(*const u8, *mut u8) = unsafe { std::mem::transmute(entry) };
    entry(callee, cells.as_mut_ptr());
}

/// Whether a `DataValue` can hold each result.
pub(super) fn fits(callee: &Signature) -> bool {
    let mut types = callee.returns.iter().map(|result| result.value_type);
    types.all(|ty| (1..=CELL_BYTES).contains(&(ty.bytes() as usize)))
}
