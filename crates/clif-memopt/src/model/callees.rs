//! Finds what is known about the function that a call reaches.

use super::call::{Call, CallTarget, symbol_of};
use super::constant::definition;
use super::fit::{check_fit, misfit};
use super::program::{Body, Program};
use crate::Map;
use crate::facts::{Facts, FunctionFacts, Role, Symbol, SymbolRef};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValueData, InstructionData, LibCall, SigRef, Signature,
    Value,
};

/// The functions that are known without facts, in the order of [`Program::libcalls`].
const LIBCALLS: [(&str, LibCall); 4] = [
    ("memcpy", LibCall::Memcpy),
    ("memmove", LibCall::Memmove),
    ("memset", LibCall::Memset),
    ("memcmp", LibCall::Memcmp),
];

/// What is known about one callee.
#[derive(Clone, Copy, Default)]
pub(crate) struct Callee<'a> {
    pub(crate) facts: Option<&'a FunctionFacts>,
    pub(crate) body: Option<&'a Body>,
    /// Whether it is seldom called.
    pub(crate) is_cold: bool,
}

impl Callee<'_> {
    pub(crate) fn role(&self) -> Option<Role> {
        self.facts?.role
    }
}

/// The callees of one function, each looked up once.
pub(crate) struct Callees<'a> {
    pub(crate) facts: &'a Facts,
    pub(crate) program: &'a Program,
    direct: Vec<Callee<'a>>,
    /// The facts about single calls, by their signatures.
    sites: Map<SigRef, &'a FunctionFacts>,
    /// Whether any of them returns twice.
    pub(crate) returns_twice: bool,
    /// Why the first fact that does not fit its callee's signature is wrong.
    pub(crate) misfit: Option<String>,
}

impl<'a> Callees<'a> {
    pub(crate) fn new(facts: &'a Facts, program: &'a Program, func: &Function) -> Self {
        let direct = Vec::with_capacity(func.dfg.ext_funcs.len());
        let mut callees = Self {
            facts,
            program,
            direct,
            sites: Map::default(),
            returns_twice: false,
            misfit: None,
        };
        callees.update(func);
        // A function may also be called through the address that `symbol_value` gives.
        callees.returns_twice |= func.global_values.values().any(|it| match it {
            GlobalValueData::Symbol { name, .. } => symbol_of(func, name).is_some_and(|symbol| {
                let role = program.described(facts, symbol).and_then(|it| it.role);
                role == Some(Role::ReturnsTwice) || is_setjmp(program.by_name(symbol))
            }),
            _ => false,
        });
        callees
    }

    /// Looks up the functions that were imported since the last time.
    pub(crate) fn update(&mut self, func: &Function) {
        for import in func.dfg.ext_funcs.values().skip(self.direct.len()) {
            // The text reader pads gaps in the numbering with imports that have no signature.
            let Some(signature) = func.dfg.signatures.get(import.signature) else {
                self.direct.push(Callee::default());
                continue;
            };
            let callee = match (&import.name, symbol_of(func, &import.name)) {
                (ExternalName::LibCall(libcall), _) => self.libcall(*libcall, signature),
                (_, Some(symbol)) => {
                    self.returns_twice |= is_setjmp(self.program.by_name(symbol));
                    self.look_up(symbol, signature).unwrap_or_else(|misfit| {
                        self.misfit.get_or_insert(misfit);
                        Callee::default()
                    })
                }
                _ => Callee::default(),
            };
            self.returns_twice |= callee.role() == Some(Role::ReturnsTwice);
            // A patchable call may be turned off, or pointed elsewhere.
            self.direct.push(if import.patchable { Callee::default() } else { callee });
        }
    }

    pub(crate) fn direct(&self, callee: FuncRef) -> Callee<'a> {
        self.direct.get(callee.as_u32() as usize).copied().unwrap_or_default()
    }

    pub(crate) fn describe_site(&mut self, signature: SigRef, callee: &'a FunctionFacts) {
        self.returns_twice |= callee.role == Some(Role::ReturnsTwice);
        self.sites.insert(signature, callee);
    }

    /// The facts about the calls that have this signature.
    #[inline]
    pub(crate) fn site(&self, signature: SigRef) -> Option<&'a FunctionFacts> {
        if self.sites.is_empty() { None } else { self.sites.get(&signature).copied() }
    }

    /// Whether the embedder has described any function.
    pub(crate) fn has_descriptions(&self) -> bool {
        !(self.facts.functions.is_empty()
            && self.program.handed_facts.is_empty()
            && self.sites.is_empty())
    }

    pub(crate) fn has_bodies(&self) -> bool {
        self.direct.iter().any(|it| it.body.is_some())
    }

    /// Whether any call might be known to return one of its arguments.
    pub(crate) fn may_return_argument(&self, func: &Function) -> bool {
        let mut imports = self.direct.iter().zip(func.dfg.ext_funcs.values());
        self.has_descriptions()
            || !self.facts.runtimes.is_empty()
            || imports.any(|(callee, import)| {
                callee.facts.and_then(FunctionFacts::returned_param).is_some()
                    && !func.dfg.signatures[import.signature].returns.is_empty()
            })
    }

    /// Whether the function may be among its own callers, as far as its module tells.
    pub(crate) fn may_recurse(&self, func: &Function) -> bool {
        let mut imports = func.dfg.ext_funcs.values().filter_map(|it| symbol_of(func, &it.name));
        imports.any(|symbol| {
            self.program
                .defined
                .get(&symbol)
                .is_some_and(|it| it.as_ref().is_none_or(|it| it.may_recurse))
        })
    }

    /// What is known about the target of a call instruction.
    pub(crate) fn of(&self, func: &Function, call: &Call) -> Callee<'a> {
        let callee = match call.target {
            CallTarget::Direct(callee) => self.direct(callee),
            CallTarget::Indirect(_) if self.facts.functions.is_empty() => Callee::default(),
            CallTarget::Indirect(_) => call
                .symbol(func)
                .and_then(|symbol| self.look_up(symbol, call.signature).ok())
                .unwrap_or_default(),
        };
        // A body may have been optimized on promises that the site's facts do not repeat.
        let makes_no_demands = |own: &FunctionFacts| {
            own.assumed_alignment == 0
                && own.params.values().all(|it| it.readable == 0 && it.writable == 0)
        };
        match self.site(call.sig_ref).filter(|_| callee.facts.is_none_or(makes_no_demands)) {
            Some(site) => {
                Callee { facts: Some(site), is_cold: callee.is_cold || site.is_cold, ..callee }
            }
            None => callee,
        }
    }

    /// Whether a call reaches the function `symbol`, under either of its names.
    pub(crate) fn reaches(&self, func: &Function, call: &Call, symbol: &Symbol) -> bool {
        let wanted = symbol.borrowed();
        call.symbol(func).is_some_and(|it| it == wanted || self.program.by_name(it) == wanted)
    }

    pub(crate) fn has_constants(&self) -> bool {
        !self.facts.constants.is_empty() || !self.program.data.is_empty()
    }

    /// Some bytes of the constant data that a `symbol_value` points into.
    pub(crate) fn constant_at(
        &self,
        func: &Function,
        address: Value,
        range: Range<usize>,
    ) -> Option<&'a [u8]> {
        let InstructionData::UnaryGlobalValue { global_value, .. } =
            *definition(&func.dfg, address)?
        else {
            return None;
        };
        let GlobalValueData::Symbol { name, tls: false, .. } = &func.global_values[global_value]
        else {
            return None;
        };
        let (symbol, constants) = (symbol_of(func, name)?, &self.facts.constants);
        let given = constants.get(&symbol).or_else(|| constants.get(&self.program.by_name(symbol)));
        match (given, symbol) {
            (Some(bytes), _) => bytes.get(range),
            (None, SymbolRef::User(user)) => self.program.data.get(user)?.bytes_in(range),
            (None, _) => None,
        }
    }

    fn libcall(&self, libcall: LibCall, signature: &Signature) -> Callee<'a> {
        let facts =
            LIBCALLS.iter().position(|it| it.1 == libcall).map(|at| &self.program.libcalls[at]);
        Callee { facts: facts.filter(|it| check_fit(it, signature).is_ok()), ..Callee::default() }
    }

    pub(crate) fn look_up(
        &self,
        symbol: SymbolRef,
        signature: &Signature,
    ) -> Result<Callee<'a>, String> {
        let mut described = self.program.described(self.facts, symbol);
        if let Some(facts) = described
            && let Err(cause) = check_fit(facts, signature)
        {
            if !facts.from_preset {
                return Err(misfit(self.program.by_name(symbol), signature, cause));
            }
            described = None;
        }
        let defined = self.program.defined.get(&symbol);
        if let (None, None, SymbolRef::Name(name)) =
            (described, defined, self.program.by_name(symbol))
            && let Some(&(_, libcall)) = LIBCALLS.iter().find(|it| it.0.as_bytes() == name)
        {
            return Ok(self.libcall(libcall, signature));
        }
        let defined = defined.and_then(Option::as_ref);
        let defined = defined.filter(|it| it.signature == *signature);
        let facts = defined.and_then(|it| it.summary.as_ref()).or(described);
        let is_cold = facts.into_iter().chain(described).any(|it| it.is_cold)
            || (defined.is_none() && reports_error(self.program.by_name(symbol)));
        Ok(Callee { facts, body: defined.and_then(|it| it.body.as_deref()), is_cold })
    }
}

/// Whether a function of the C library gives up, or says why the program will.
fn reports_error(symbol: SymbolRef) -> bool {
    let SymbolRef::Name(name) = symbol else { return false };
    matches!(
        name,
        b"abort"
            | b"exit"
            | b"_exit"
            | b"_Exit"
            | b"perror"
            | b"longjmp"
            | b"_longjmp"
            | b"siglongjmp"
            | b"__assert_fail"
            | b"__assert_rtn"
            | b"__stack_chk_fail"
            | b"__cxa_throw"
            | b"_Unwind_Resume"
    )
}

fn is_setjmp(symbol: SymbolRef) -> bool {
    let SymbolRef::Name(mut name) = symbol else { return false };
    while let [b'_', rest @ ..] = name {
        name = rest;
    }
    for prefix in [&b"builtin_"[..], b"intrinsic_", b"libc_"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    name.starts_with(b"setjmp")
        || name.starts_with(b"sigsetjmp")
        || matches!(name, b"qsetjmp" | b"savectx" | b"vfork" | b"getcontext" | b"swapcontext")
}
