//! A module's functions, with each callee resolved to the way in which it behaves.

use super::counting::Helper;
use clif_memopt::facts::{Extent, FunctionFacts, Role};
use clif_memopt::{Facts, Symbol};
use cranelift_codegen::ir::{ExternalName, FuncRef, Function, LibCall, Signature, types};
use std::hash::BuildHasher;

#[derive(Clone)]
pub(super) enum Behaviour {
    /// It is the module's function with this index.
    Defined(usize),
    Standard(Role),
    Counting(Helper),
    /// It does anything that these facts allow.
    Opaque(FunctionFacts),
}

#[derive(Clone)]
pub(super) struct Callee {
    pub(super) symbol: Symbol,
    pub(super) behaviour: Behaviour,
}

pub(super) struct Body<'a> {
    pub(super) func: &'a Function,
    pub(super) facts: Option<&'a FunctionFacts>,
    pub(super) declares_volatile_region: bool,
    callees: Vec<Option<Callee>>,
}

impl Body<'_> {
    pub(super) fn callee(&self, name: FuncRef) -> &Callee {
        self.callees[name.as_u32() as usize].as_ref().expect("the verifier checks signatures")
    }
}

/// A module that is ready to run.
pub(crate) struct Code<'a> {
    pub(super) bodies: Vec<Body<'a>>,
    pub(super) facts: &'a Facts,
    pub(super) all_volatile: bool,
    /// Some load is marked `can_move`, so that a run need not show every load that may happen.
    pub(crate) has_movable_loads: bool,
    symbols: Vec<Symbol>,
}

/// The name by which the facts know a function or data.
pub(crate) fn symbol_of(func: &Function, name: &ExternalName) -> Symbol {
    match name {
        ExternalName::User(name) => func.params.user_named_funcs()[*name].clone().into(),
        ExternalName::TestCase(name) => Symbol::Name(String::from_utf8_lossy(name.raw()).into()),
        ExternalName::LibCall(name) => Symbol::Name(name.to_string()),
        ExternalName::KnownSymbol(name) => Symbol::Name(name.to_string()),
    }
}

/// A number for a symbol that is the same in every run.
pub(super) fn number_of(symbol: &Symbol) -> u64 {
    crate::world::mix(0, rustc_hash::FxBuildHasher.hash_one(symbol))
}

impl<'a> Code<'a> {
    pub(crate) fn new(functions: &'a [Function], facts: &'a Facts) -> Self {
        let mut code = Self {
            bodies: Vec::new(),
            facts,
            all_volatile: facts.is_volatile_region(u32::MAX),
            has_movable_loads: functions.iter().any(has_movable_loads),
            symbols: functions.iter().map(|func| Symbol::from(&func.name)).collect(),
        };
        code.bodies = functions.iter().map(|func| code.body(func)).collect();
        code
    }

    fn body(&self, func: &'a Function) -> Body<'a> {
        let callees = func.dfg.ext_funcs.values().map(|it| {
            let (symbol, signature) =
                (symbol_of(func, &it.name), func.dfg.signatures.get(it.signature)?);
            let facts = match it.name {
                _ if it.patchable => FunctionFacts::default(),
                ExternalName::LibCall(libcall) => libcall_facts(libcall),
                _ => return Some(self.resolve(symbol, signature)),
            };
            Some(Callee { symbol, behaviour: described(facts, signature) })
        });
        let mut regions = func.dfg.alias_regions.iter();
        Body {
            func,
            facts: self.facts.of(&Symbol::from(&func.name)),
            declares_volatile_region: regions
                .any(|(_, it)| self.facts.is_volatile_region(it.user_id)),
            callees: callees.collect(),
        }
    }

    pub(super) fn resolve(&self, symbol: Symbol, signature: &Signature) -> Callee {
        let mut definitions = (0..self.symbols.len()).filter(|&i| self.symbols[i] == symbol);
        let behaviour = if let Some(helper) = Helper::find(self.facts, &symbol, signature) {
            Behaviour::Counting(helper)
        } else if let (Some(index), None) = (definitions.next(), definitions.next()) {
            Behaviour::Defined(index)
        } else {
            described(self.facts.of(&symbol).cloned().unwrap_or_default(), signature)
        };
        Callee { symbol, behaviour }
    }
}

fn has_movable_loads(func: &Function) -> bool {
    let mut insts = crate::insts(func);
    insts.any(|inst| {
        func.dfg.insts[inst].memflags().is_some_and(|it| func.dfg.mem_flags[it].can_move())
    })
}

fn libcall_facts(libcall: LibCall) -> FunctionFacts {
    use clif_memopt::facts::Access::Read;
    match libcall {
        LibCall::Memcpy => FunctionFacts::with_role(Role::Memcpy),
        LibCall::Memmove => FunctionFacts::with_role(Role::Memmove),
        LibCall::Memset => FunctionFacts::with_role(Role::Memset),
        LibCall::Memcmp => FunctionFacts::pure().borrows(0, Read, Extent::Param(2)).borrows(
            1,
            Read,
            Extent::Param(2),
        ),
        _ => FunctionFacts::default(),
    }
}

/// Facts that do not fit the signature are about some other function of that name.
fn described(facts: FunctionFacts, signature: &Signature) -> Behaviour {
    let params = &signature.params;
    let is_pointer = |index: usize| params.get(index).is_some_and(|it| it.value_type == types::I64);
    let fits = facts.params.iter().all(|(&index, param)| match param.borrow.map(|it| it.extent) {
        Some(Extent::Param(length)) => is_pointer(index) && length < params.len(),
        _ => is_pointer(index),
    }) && facts.returns_param.is_none_or(|index| index < params.len());
    let (returns, arity) = (signature.returns.len(), params.len());
    let role_fits = match facts.role {
        None | Some(Role::ReturnsTwice) => true,
        Some(Role::Malloc) => (arity, returns) == (1, 1),
        Some(Role::Calloc | Role::Realloc) => (arity, returns) == (2, 1),
        Some(Role::Free) => (arity, returns) == (1, 0),
        Some(_) => arity == 3 && returns <= 1,
    };
    match facts.role {
        _ if !fits || !role_fits => Behaviour::Opaque(FunctionFacts::default()),
        None | Some(Role::ReturnsTwice) => Behaviour::Opaque(facts),
        Some(role) => Behaviour::Standard(role),
    }
}
