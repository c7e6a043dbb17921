//! A module's functions, with each callee resolved to the way in which it behaves.

use super::counting::Helper;
use super::slots;
use clif_memopt::facts::{Extent, FunctionFacts, Role};
use clif_memopt::{Facts, Symbol};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValueData, LibCall, Signature, StackSlot, types,
};
use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::sync::LazyLock;

#[derive(Clone)]
pub(super) enum Behaviour {
    /// It is the module's function with this index.
    Defined(usize),
    Standard(Role),
    /// `memcmp` or `bcmp`.
    Compare,
    Counting(Helper),
    /// It does anything that these facts allow.
    Opaque(Box<FunctionFacts>),
}

#[derive(Clone)]
pub(super) struct Callee {
    pub(super) symbol: Symbol,
    pub(super) behaviour: Behaviour,
}

impl Callee {
    pub(super) fn returns_twice(&self) -> bool {
        let has_role =
            matches!(&self.behaviour, Behaviour::Opaque(it) if it.role == Some(Role::ReturnsTwice));
        has_role || is_setjmp(&self.symbol)
    }
}

fn is_setjmp(symbol: &Symbol) -> bool {
    let is_named = |name: &str| matches!(name.trim_start_matches('_'), "setjmp" | "sigsetjmp");
    matches!(symbol, Symbol::Name(name) if is_named(name))
}

pub(super) struct Body<'a> {
    pub(super) index: usize,
    pub(super) func: &'a Function,
    pub(super) facts: Option<&'a FunctionFacts>,
    pub(super) declares_volatile_region: bool,
    /// The alignment of each slot, and no better.
    pub(super) alignments: Vec<u64>,
    roots: OnceCell<Vec<StackSlot>>,
    callees: Vec<Option<Callee>>,
}

impl Body<'_> {
    pub(super) fn roots(&self) -> &[StackSlot] {
        self.roots.get_or_init(|| slots::roots(self.func))
    }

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
    /// The facts about single calls, each with the call's signature.
    pub(super) sites: Vec<(&'a Signature, &'a FunctionFacts)>,
    symbols: Vec<Symbol>,
}

/// The name by which the facts know a function or data.
pub(crate) fn symbol_of(func: &Function, name: &ExternalName) -> Symbol {
    match name {
        ExternalName::User(name) => match func.params.user_named_funcs().get(*name) {
            Some(declared) => declared.clone().into(),
            // CLIF text has no way to declare the names of data.
            None => Symbol::Name(name.to_string()),
        },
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
    /// Whether a function is to be left alone, and so gets no workaround for Cranelift's faults.
    pub(crate) fn has_function_left_alone(&self) -> bool {
        self.bodies.iter().any(|body| {
            body.facts.is_some_and(|it| !it.optimize)
                || body.callees.iter().flatten().any(Callee::returns_twice)
                || body.func.global_values.values().any(|it| match it {
                    GlobalValueData::Symbol { name, .. } => is_setjmp(&symbol_of(body.func, name)),
                    _ => false,
                })
        })
    }
    pub(crate) fn new(functions: &'a [Function], facts: &'a Facts) -> Self {
        let mut code = Self {
            bodies: Vec::new(),
            facts,
            all_volatile: facts.is_volatile_region(u32::MAX),
            has_movable_loads: functions.iter().any(has_movable_loads),
            sites: functions.iter().flat_map(|func| sites(func, facts)).collect(),
            symbols: functions.iter().map(|func| Symbol::from(&func.name)).collect(),
        };
        code.bodies = functions.iter().enumerate().map(|(i, func)| code.body(i, func)).collect();
        code
    }

    /// The code of what replaces these functions. A slot that only its place in the frame aligns
    /// is aligned no better than it was, so that both runs see the same low bits.
    pub(crate) fn replaced_by(&self, functions: &'a [Function]) -> Self {
        let mut code = Self::new(functions, self.facts);
        for (new, old) in code.bodies.iter_mut().zip(&self.bodies) {
            for (index, slot) in new.func.sized_stack_slots.values().enumerate() {
                let was = old.alignments.get(index).copied().unwrap_or(8);
                let declared = 1 << slot.align_shift.min(4);
                new.alignments[index] = new.alignments[index].min(was).max(declared);
            }
        }
        code
    }

    fn body(&self, index: usize, func: &'a Function) -> Body<'a> {
        let callees = func.dfg.ext_funcs.values().map(|it| {
            let (symbol, signature) =
                (symbol_of(func, &it.name), func.dfg.signatures.get(it.signature)?);
            let facts = match it.name {
                _ if it.patchable => FunctionFacts::default(),
                ExternalName::LibCall(LibCall::Memcmp) if compares(signature) => {
                    return Some(Callee { symbol, behaviour: Behaviour::Compare });
                }
                ExternalName::LibCall(libcall) => libcall_facts(libcall),
                _ => return Some(self.resolve(symbol, signature)),
            };
            Some(Callee { symbol, behaviour: described(facts, signature) })
        });
        let mut regions = func.dfg.alias_regions.iter();
        Body {
            index,
            func,
            alignments: slots::alignments(func).collect(),
            roots: OnceCell::new(),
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
            self.imported(&symbol, signature)
        };
        Callee { symbol, behaviour }
    }

    fn imported(&self, symbol: &Symbol, signature: &Signature) -> Behaviour {
        static LIBC: LazyLock<Facts> = LazyLock::new(|| Facts::default().libc());
        let name = if let Symbol::Name(name) = symbol { name.as_str() } else { "" };
        // Every compiler may call these four, so they mean the same everywhere.
        let is_reserved = matches!(name, "memcpy" | "memmove" | "memset" | "memcmp");
        let facts = self.facts.of(symbol).or_else(|| LIBC.of(symbol).filter(|_| is_reserved));
        if matches!(name, "memcmp" | "bcmp") && facts == LIBC.of(symbol) && compares(signature) {
            return Behaviour::Compare;
        }
        described(facts.cloned().unwrap_or_default(), signature)
    }
}

fn sites<'a>(
    func: &'a Function,
    facts: &'a Facts,
) -> impl Iterator<Item = (&'a Signature, &'a FunctionFacts)> {
    let calls = facts.of(&Symbol::from(&func.name)).into_iter().flat_map(|it| &it.calls);
    calls.filter_map(|(&signature, callee)| Some((func.dfg.signatures.get(signature)?, callee)))
}

fn compares(signature: &Signature) -> bool {
    let types = signature.params.iter().chain(&signature.returns).map(|it| it.value_type);
    types.eq([types::I64, types::I64, types::I64, types::I32]) && signature.returns.len() == 1
}

fn has_movable_loads(func: &Function) -> bool {
    let mut insts = crate::insts(func);
    insts.any(|inst| {
        func.dfg.insts[inst].memflags().is_some_and(|it| func.dfg.mem_flags[it].can_move())
    })
}

fn libcall_facts(libcall: LibCall) -> FunctionFacts {
    match libcall {
        LibCall::Memcpy => FunctionFacts::with_role(Role::Memcpy),
        LibCall::Memmove => FunctionFacts::with_role(Role::Memmove),
        LibCall::Memset => FunctionFacts::with_role(Role::Memset),
        _ => FunctionFacts::default(),
    }
}

/// Facts that do not fit the signature are about some other function of that name.
pub(super) fn described(facts: FunctionFacts, signature: &Signature) -> Behaviour {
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
        _ if !fits || !role_fits => Behaviour::Opaque(Box::default()),
        None | Some(Role::ReturnsTwice) => Behaviour::Opaque(facts.into()),
        Some(role) => Behaviour::Standard(role),
    }
}
