//! New calls: which functions a pass may call, and importing them.

use crate::facts::{Role, Symbol, SymbolRef};
use crate::model::call::symbol_of;
use crate::model::callees::Callees;
use cranelift_codegen::ir::types::{I32, I64, INVALID};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstructionData, LibCall, Opcode,
    Signature, Type, Value, ValueList,
};
use cranelift_codegen::isa::CallConv;

/// A function that may be called, but is not imported yet.
pub(crate) struct Helper {
    name: HelperName,
    signature: Signature,
}

enum HelperName {
    LibCall(LibCall),
    Symbol(Symbol),
}

pub(crate) fn signature(convention: CallConv, params: &[Type], returns: &[Type]) -> Signature {
    let abi = |types: &[Type]| types.iter().map(|&ty| AbiParam::new(ty)).collect();
    Signature { params: abi(params), returns: abi(returns), call_conv: convention }
}

impl Helper {
    /// A function that the facts name. `own` is the function being compiled, which might be it.
    pub(crate) fn named(
        func: &Function,
        callees: &Callees,
        own: SymbolRef,
        symbol: &Symbol,
        signature: Signature,
    ) -> Option<Self> {
        let program = callees.program;
        if own == symbol.borrowed() || program.by_name(own) == symbol.borrowed() {
            return None;
        }
        let symbol = match symbol {
            Symbol::Name(name) if let Some(user) = program.user_name(name) => {
                let is_declared_so =
                    !program.is_module || program.helper_signatures.get(user) == Some(&signature);
                is_declared_so.then(|| user.clone().into())?
            }
            // Such a name links only where the function's own imports go by name. We declare
            // nothing in a module, where the embedder may yet want the name for something else.
            Symbol::Name(_) if !program.is_module && func.params.user_named_funcs().is_empty() => {
                symbol.clone()
            }
            Symbol::User(_) => symbol.clone(),
            _ => return None,
        };
        let mut namesakes = func
            .dfg
            .ext_funcs
            .values()
            .filter(|it| symbol_of(func, &it.name) == Some(symbol.borrowed()));
        let agrees = namesakes.all(|it| func.dfg.signatures.get(it.signature) == Some(&signature));
        agrees.then_some(Self { name: HelperName::Symbol(symbol), signature })
    }

    /// A function of the C library, by its libcall or by the name that the `libc` preset gives it.
    pub(crate) fn for_role(
        func: &Function,
        callees: &Callees,
        own: SymbolRef,
        role: Role,
        convention: CallConv,
        has_libcalls: bool,
    ) -> Option<Self> {
        let (name, libcall, params): (_, _, &[Type]) = match role {
            Role::Memcpy => ("memcpy", Some(LibCall::Memcpy), &[I64, I64, I64]),
            Role::Memmove => ("memmove", Some(LibCall::Memmove), &[I64, I64, I64]),
            Role::Memset => ("memset", Some(LibCall::Memset), &[I64, I32, I64]),
            Role::Calloc => ("calloc", None, &[I64, I64]),
            _ => return None,
        };
        // One of these may well be written in terms of another.
        let is_own = |it: &str| callees.program.by_name(own) == SymbolRef::Name(it.as_bytes());
        if ["memcpy", "memmove", "memset", "calloc"].into_iter().any(is_own) {
            return None;
        }
        let signature = signature(convention, params, &[I64]);
        if let Some(libcall) = libcall.filter(|_| has_libcalls) {
            return Some(Self { name: HelperName::LibCall(libcall), signature });
        }
        let symbol = Symbol::from(name);
        let declared = callees.program.user_name(name);
        let known = declared.map_or(symbol.borrowed(), SymbolRef::User);
        callees.program.described(callees.facts, known).filter(|it| it.from_preset)?;
        match libcall.filter(|_| callees.program.is_module && declared.is_none()) {
            Some(libcall) => Some(Self { name: HelperName::LibCall(libcall), signature }),
            None => Self::named(func, callees, own, &symbol, signature),
        }
    }

    pub(crate) fn import(self, func: &mut Function) -> FuncRef {
        let name = match self.name {
            HelperName::LibCall(libcall) => ExternalName::LibCall(libcall),
            HelperName::Symbol(Symbol::User(user)) => {
                ExternalName::user(func.declare_imported_user_function(user))
            }
            HelperName::Symbol(Symbol::Name(name)) => ExternalName::testcase(name),
            HelperName::Symbol(Symbol::Address(_)) => unreachable!("`named` refuses addresses"),
        };
        let signature = func.import_signature(self.signature);
        func.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
    }

    /// Makes a plain call go to this helper instead, so that it keeps its stack map, its source
    /// location, and its first result if both have one.
    pub(crate) fn take_over(self, func: &mut Function, call: Inst, args: &[Value]) {
        let func_ref = self.import(func);
        let args = ValueList::from_slice(args, &mut func.dfg.value_lists);
        func.dfg.insts[call] = InstructionData::Call { opcode: Opcode::Call, args, func_ref };
        let result = func.dfg.inst_results(call).first().copied();
        func.dfg.clear_results(call);
        func.dfg.make_inst_results_reusing(call, INVALID, result.into_iter().map(Some));
    }
}
