//! The six call instructions, seen as one.

use super::constant::constant;
use crate::facts::SymbolRef;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::types::{I8, I16};
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, DataFlowGraph, ExceptionTableItem, ExternalName, FuncRef,
    Function, Inst, SigRef, Signature, Value,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum CallTarget {
    Direct(FuncRef),
    Indirect(Value),
}

/// Any of the six call instructions.
pub(crate) struct Call<'f> {
    pub(crate) target: CallTarget,
    pub(crate) args: &'f [Value],
    pub(crate) signature: &'f Signature,
    pub(crate) sig_ref: SigRef,
}

impl<'f> Call<'f> {
    pub(crate) fn decode(func: &'f Function, inst: Inst) -> Option<Self> {
        let dfg = &func.dfg;
        let (target, args, signature) =
            match dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables) {
                CallInfo::NotACall => return None,
                CallInfo::Direct(callee, args) | CallInfo::DirectWithSig(callee, _, args) => {
                    (CallTarget::Direct(callee), args, dfg.ext_funcs[callee].signature)
                }
                CallInfo::Indirect(signature, args) => {
                    (CallTarget::Indirect(dfg.inst_args(inst)[0]), args, signature)
                }
            };
        Some(Self { target, args, signature: &dfg.signatures[signature], sig_ref: signature })
    }

    /// The function that it surely reaches.
    pub(crate) fn symbol(&self, func: &'f Function) -> Option<SymbolRef<'f>> {
        match self.target {
            CallTarget::Direct(callee) => {
                let import = &func.dfg.ext_funcs[callee];
                symbol_of(func, &import.name).filter(|_| !import.patchable)
            }
            CallTarget::Indirect(address) => constant(&func.dfg, address).map(SymbolRef::Address),
        }
    }

    pub(crate) fn is_libcall(&self, func: &Function) -> bool {
        let CallTarget::Direct(callee) = self.target else { return false };
        matches!(func.dfg.ext_funcs[callee].name, ExternalName::LibCall(_))
    }

    /// Where its arguments begin among the instruction's.
    pub(crate) fn first_operand(&self) -> usize {
        usize::from(matches!(self.target, CallTarget::Indirect(_)))
    }
}

/// Whether a parameter or result is a narrow integer whose upper bits the signature leaves open.
pub(crate) fn is_unextended(abi: &AbiParam) -> bool {
    matches!(abi.value_type, I8 | I16) && abi.extension == ArgumentExtension::None
}

/// Whether a collector or debugger may look at the frame during this call.
pub(crate) fn is_observed(func: &Function, call: Inst) -> bool {
    func.dfg.user_stack_map_entries(call).is_some() || func.debug_tags.has(call)
}

/// The values in a `try_call`'s exception table, which are not among its arguments.
pub(crate) fn handler_contexts(dfg: &DataFlowGraph, inst: Inst) -> impl Iterator<Item = Value> {
    let items = dfg.insts[inst].exception_table().map(|it| dfg.exception_tables[it].items());
    items.into_iter().flatten().filter_map(|item| match item {
        ExceptionTableItem::Context(value) => Some(value),
        ExceptionTableItem::Tag(..) | ExceptionTableItem::Default(_) => None,
    })
}

pub(crate) fn symbol_of<'a>(func: &'a Function, name: &'a ExternalName) -> Option<SymbolRef<'a>> {
    match name {
        ExternalName::User(user) => func.params.user_named_funcs().get(*user).map(SymbolRef::User),
        ExternalName::TestCase(name) => Some(SymbolRef::Name(name.raw())),
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
}
