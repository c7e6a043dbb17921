//! Finds what is known about the function that a call reaches.

use super::constant::{constant, definition};
use crate::Map;
use crate::facts::{Access, Extent, Facts, FunctionFacts, Role, Symbol, SymbolRef};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ArgumentPurpose, DataFlowGraph, ExceptionTableItem, ExternalName, FuncRef, Function,
    GlobalValueData, Inst, InstructionData, LibCall, Signature, UserExternalName, Value,
};
use cranelift_codegen::isa::CallConv;

/// What inlining may add to a module, however small.
const INITIAL_GROWTH: u64 = 20_000;

/// A function whose body we have optimized.
pub(crate) struct Defined {
    pub(crate) signature: Signature,
    /// What its body does, or what the embedder says that it does.
    pub(crate) summary: Option<FunctionFacts>,
    /// A copy of it, if it may be inlined.
    pub(crate) body: Option<Body>,
    /// Whether a call to it may lead to a function that was not optimized before it.
    pub(crate) may_recurse: bool,
}

/// A body that is ready to be inlined.
pub(crate) struct Body {
    pub(crate) func: Function,
    /// Its size, in the units of the inliner's cost model.
    pub(crate) cost: u32,
    /// What each parameter's argument could save of that.
    pub(crate) savings: Vec<Savings>,
    pub(crate) is_forced: bool,
    pub(crate) has_loop: bool,
    pub(crate) touches_memory: bool,
    /// `None` if it has no call that may unwind. Otherwise the convention that those share, if a
    /// caller's handlers can be added to them all.
    pub(crate) handler_convention: Option<Option<CallConv>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Savings {
    pub(crate) if_constant: u32,
    pub(crate) if_slot: u32,
}

/// The functions of a module or batch, and the names of its imports.
pub(crate) struct Program {
    /// Each function that is defined here. `None` until, or unless, its body can be trusted.
    pub(crate) defined: Map<Symbol, Option<Defined>>,
    /// How much code inlining may still add, and how much the kept bodies hold, in units of cost.
    pub(crate) spare_growth: u64,
    pub(crate) kept_cost: u64,
    /// Whether someone will turn a new `%name` import into one that links.
    pub(crate) declares_imports: bool,
    names: Map<UserExternalName, String>,
    users: Map<String, UserExternalName>,
    libcalls: [FunctionFacts; 4],
}

impl Default for Program {
    fn default() -> Self {
        let [copy, shift, fill] =
            [Role::Memcpy, Role::Memmove, Role::Memset].map(FunctionFacts::with_role);
        let compares = (0..2).fold(FunctionFacts::pure(), |facts, index| {
            facts.borrows(index, Access::Read, Extent::Param(2))
        });
        let (defined, names, users) = Default::default();
        Self {
            defined,
            spare_growth: INITIAL_GROWTH,
            kept_cost: 0,
            declares_imports: false,
            names,
            users,
            libcalls: [copy, shift, fill, compares],
        }
    }
}

impl Program {
    /// Records what was learnt about a function. Bodies are kept only up to a fixed total.
    pub(crate) fn define(&mut self, symbol: Symbol, mut defined: Option<Defined>) {
        const MOST_KEPT: u64 = 2_000_000;
        if let Some(Defined { body, .. }) = &mut defined {
            self.kept_cost += body.as_ref().map_or(0, |it| it.func.dfg.num_insts() as u64 + 16);
            body.take_if(|_| self.kept_cost > MOST_KEPT);
        }
        self.defined.insert(symbol, defined);
    }

    pub(crate) fn forget_definitions(&mut self) {
        (self.defined, self.spare_growth, self.kept_cost) = (Map::default(), INITIAL_GROWTH, 0);
    }

    /// Lets the module grow by a multiple of a function's size.
    pub(crate) fn grant_growth(&mut self, func: &Function) {
        self.spare_growth += 8 * func.dfg.num_insts() as u64;
    }

    pub(crate) fn bind_name(&mut self, user: UserExternalName, name: &str) {
        self.users.insert(name.into(), user.clone());
        self.names.insert(user, name.into());
    }

    #[cfg(feature = "module")]
    pub(crate) fn is_bound(&self, user: &UserExternalName) -> bool {
        self.names.contains_key(user)
    }

    /// The `u0:12` name that was bound to `name`.
    pub(crate) fn user_name(&self, name: &str) -> Option<&UserExternalName> {
        self.users.get(name)
    }

    /// The name that was bound to a `u0:12` name, or the symbol itself.
    pub(crate) fn by_name<'a>(&'a self, symbol: SymbolRef<'a>) -> SymbolRef<'a> {
        match symbol {
            SymbolRef::User(user) => {
                self.names.get(user).map_or(symbol, |name| SymbolRef::Name(name.as_bytes()))
            }
            _ => symbol,
        }
    }

    /// What the embedder says about a function.
    pub(crate) fn described<'a>(
        &self,
        facts: &'a Facts,
        symbol: SymbolRef,
    ) -> Option<&'a FunctionFacts> {
        if facts.functions.is_empty() {
            return None;
        }
        let found = facts.functions.get(&symbol);
        let found = found.or_else(|| facts.functions.get(&self.by_name(symbol)));
        found.filter(|it| !it.from_preset || !self.defined.contains_key(&symbol))
    }
}

/// What is known about one callee.
#[derive(Clone, Copy, Default)]
pub(crate) struct Callee<'a> {
    pub(crate) facts: Option<&'a FunctionFacts>,
    pub(crate) body: Option<&'a Body>,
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
    /// Whether any of them returns twice.
    pub(crate) returns_twice: bool,
    /// Why the first fact that does not fit its callee's signature is wrong.
    pub(crate) misfit: Option<String>,
}

impl<'a> Callees<'a> {
    pub(crate) fn new(facts: &'a Facts, program: &'a Program, func: &Function) -> Self {
        let direct = Vec::with_capacity(func.dfg.ext_funcs.len());
        let mut callees = Self { facts, program, direct, returns_twice: false, misfit: None };
        callees.update(func);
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

    pub(crate) fn has_bodies(&self) -> bool {
        self.direct.iter().any(|it| it.body.is_some())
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
        match call.target {
            CallTarget::Direct(callee) => self.direct(callee),
            CallTarget::Indirect(_) if self.facts.functions.is_empty() => Callee::default(),
            CallTarget::Indirect(_) => call
                .symbol(func)
                .and_then(|symbol| self.look_up(symbol, call.signature).ok())
                .unwrap_or_default(),
        }
    }

    /// Whether a call reaches the function `symbol`, under either of its names.
    pub(crate) fn reaches(&self, func: &Function, call: &Call, symbol: &Symbol) -> bool {
        let wanted = symbol.borrowed();
        call.symbol(func).is_some_and(|it| it == wanted || self.program.by_name(it) == wanted)
    }

    /// The bytes of the constant data that a `symbol_value` points into, and its offset there.
    pub(crate) fn constant_at(&self, func: &Function, address: Value) -> Option<(i64, &'a [u8])> {
        let InstructionData::UnaryGlobalValue { global_value, .. } =
            *definition(&func.dfg, address)?
        else {
            return None;
        };
        let GlobalValueData::Symbol { name, offset, tls: false, .. } =
            &func.global_values[global_value]
        else {
            return None;
        };
        let (symbol, constants) = (symbol_of(func, name)?, &self.facts.constants);
        let bytes =
            constants.get(&symbol).or_else(|| constants.get(&self.program.by_name(symbol)))?;
        Some((offset.bits(), bytes))
    }

    fn libcall(&self, libcall: LibCall, signature: &Signature) -> Callee<'a> {
        let known = [LibCall::Memcpy, LibCall::Memmove, LibCall::Memset, LibCall::Memcmp];
        let facts = known.iter().position(|&it| it == libcall).map(|at| &self.program.libcalls[at]);
        Callee { facts: facts.filter(|it| check_fit(it, signature).is_ok()), body: None }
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
        let defined = self.program.defined.get(&symbol).and_then(Option::as_ref);
        Ok(match defined.filter(|it| it.signature == *signature) {
            Some(it) => Callee { facts: it.summary.as_ref().or(described), body: it.body.as_ref() },
            None => Callee { facts: described, body: None },
        })
    }
}

pub(crate) fn misfit(symbol: SymbolRef, signature: &Signature, cause: &str) -> String {
    format!("the facts for {symbol} do not fit its signature {signature}: {cause}")
}

/// Whether facts can be true of a function with this signature.
pub(crate) fn check_fit(facts: &FunctionFacts, signature: &Signature) -> Result<(), &'static str> {
    let require = |holds: bool, cause| if holds { Ok(()) } else { Err(cause) };
    let param = |index: usize| signature.params.get(index).map(|it| it.value_type);
    let is_length = |index| param(index).is_some_and(|ty| ty.is_int() && ty.bits() <= 64);
    let result = signature.returns.first().map(|it| it.value_type);
    for (&index, described) in &facts.params {
        require(index < signature.params.len(), "they describe a parameter that it lacks")?;
        require(param(index) == Some(I64), "a parameter described as a pointer is not an i64")?;
        if let Some(Extent::Param(length)) = described.borrow.map(|it| it.extent) {
            require(is_length(length), "an extent names a parameter that is not an integer")?;
        }
    }
    if let Some(index) = facts.returns_param {
        let matches = result.is_some() && param(index) == result;
        require(matches, "its first result cannot be the parameter that it is said to return")?;
    }
    let is_plain = signature.params.iter().all(|it| it.purpose == ArgumentPurpose::Normal);
    let takes = |count| is_plain && signature.params.len() == count && (0..count).all(is_length);
    let returns_pointer = signature.returns.len() == 1 && result == Some(I64);
    let fits_role = match facts.role {
        Some(Role::Memcpy | Role::Memmove | Role::Memset) => {
            let pointers = if facts.role == Some(Role::Memset) { 1 } else { 2 };
            takes(3)
                && (0..pointers).all(|index| param(index) == Some(I64))
                && (returns_pointer || result.is_none())
        }
        Some(Role::Malloc) => takes(1) && returns_pointer,
        Some(Role::Calloc | Role::Realloc) => takes(2) && returns_pointer,
        Some(Role::Free) => takes(1) && param(0) == Some(I64) && result.is_none(),
        Some(Role::ReturnsTwice) | None => true,
    };
    require(fits_role, "it lacks the parameters or result of its role")
}

pub(crate) fn symbol_of<'a>(func: &'a Function, name: &'a ExternalName) -> Option<SymbolRef<'a>> {
    match name {
        ExternalName::User(user) => func.params.user_named_funcs().get(*user).map(SymbolRef::User),
        ExternalName::TestCase(name) => Some(SymbolRef::Name(name.raw())),
        ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => None,
    }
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
        Some(Self { target, args, signature: &dfg.signatures[signature] })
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
