//! What is known about the other functions of a module or batch.

use super::data::ConstantData;
use super::release::Overflow;
use crate::facts::{Facts, FunctionFacts, Role, Symbol, SymbolRef};
use crate::limits;
use crate::{Map, Obstacle};
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function, SigRef, Signature, StackSlot, UserExternalName};
use cranelift_codegen::isa::CallConv;

/// A function whose body we have optimized.
pub(crate) struct Defined {
    pub(crate) signature: Signature,
    /// What its body does, or what the embedder says that it does.
    pub(crate) summary: Option<FunctionFacts>,
    /// A copy of it, if it may be inlined.
    pub(crate) body: Option<Box<Body>>,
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
    /// Whether it has one call, and is dropped once that is inlined.
    pub(crate) has_one_caller: bool,
    /// For each parameter, how many bytes of a slot it must point to, so that nothing can trap.
    pub(crate) needed_bytes: Vec<u32>,
    /// Where the paths that need the callee's own frame have been cut off.
    pub(crate) fallback: Option<Fallback>,
    pub(crate) touches_memory: bool,
    pub(crate) overflow: Overflow,
    /// Whether it has an instruction that only the `tail` convention allows.
    pub(crate) needs_tail_convention: bool,
    /// The slots that may be there for a collector.
    pub(crate) roots: Vec<StackSlot>,
    /// The facts about its calls, by their signatures.
    pub(crate) call_sites: Vec<(SigRef, FunctionFacts)>,
    /// Whether it hands a narrow integer to a callee without extending it.
    pub(crate) passes_narrow: bool,
    /// Whether it returns a narrow integer whose upper bits its caller may count on.
    pub(crate) returns_extended: bool,
    /// `None` if it has no call that may unwind. Otherwise the convention that those share, if a
    /// caller's handlers can be added to them all.
    pub(crate) handler_convention: Option<Option<CallConv>>,
}

/// The block of a body in which the call is made after all. Nothing has had an effect by then.
#[derive(Clone, Copy)]
pub(crate) struct Fallback {
    pub(crate) block: Block,
    pub(crate) may_return: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Savings {
    pub(crate) if_constant: u32,
    pub(crate) if_slot: u32,
}

/// The functions of a module or batch, and the names of its imports.
pub(crate) struct Program {
    /// Each function that is defined here. `None` until, or unless, its body can be trusted.
    pub(crate) defined: Map<Symbol, Option<Box<Defined>>>,
    /// How much code inlining may still add, and how much the kept bodies hold, in units of cost.
    pub(crate) spare_growth: u64,
    pub(crate) kept_cost: u64,
    /// Whether functions come from a `Module`, where only declared names and libcalls link.
    pub(crate) is_module: bool,
    /// The facts that came with single functions. They win over those of the configuration.
    pub(crate) handed_facts: Map<Symbol, FunctionFacts>,
    /// Whether functions may come a second time, with other blocks than their facts describe.
    pub(crate) may_repeat: bool,
    /// The read-only data that the module has defined.
    pub(crate) data: Map<UserExternalName, ConstantData>,
    /// Why functions that are defined here cannot be inlined. Only remarks need this.
    pub(crate) refusals: Map<Symbol, Obstacle>,
    /// See [`Self::call_sites`].
    pub(crate) call_sites: Map<Symbol, u32>,
    /// How the module has declared the helpers that passes may call.
    pub(crate) helper_signatures: Map<UserExternalName, Signature>,
    names: Map<UserExternalName, Arc<str>>,
    users: Map<Arc<str>, UserExternalName>,
    /// The facts about `Memcpy`, `Memmove`, `Memset` and `Memcmp`.
    pub(super) libcalls: [FunctionFacts; 4],
}

impl Default for Program {
    fn default() -> Self {
        let [copy, shift, fill] =
            [Role::Memcpy, Role::Memmove, Role::Memset].map(FunctionFacts::with_role);
        let compares = FunctionFacts::memcmp();
        let (defined, names, users) = Default::default();
        Self {
            defined,
            spare_growth: limits::MODULE_GROWTH,
            kept_cost: 0,
            is_module: false,
            handed_facts: Map::default(),
            may_repeat: false,
            data: Map::default(),
            refusals: Map::default(),
            call_sites: Map::default(),
            helper_signatures: Map::default(),
            names,
            users,
            libcalls: [copy, shift, fill, compares],
        }
    }
}

impl Program {
    /// Records what was learnt about a function. Bodies are kept only up to a fixed total.
    pub(crate) fn define(&mut self, symbol: &Symbol, mut defined: Option<Box<Defined>>) {
        const MOST_KEPT: u64 = 2_000_000;
        if let Some(Defined { body, .. }) = defined.as_deref_mut() {
            self.kept_cost += body.as_ref().map_or(0, |it| it.func.dfg.num_insts() as u64 + 16);
            body.take_if(|_| self.kept_cost > MOST_KEPT);
        }
        match self.defined.get_mut(symbol) {
            Some(known) => *known = defined,
            None => _ = self.defined.insert(symbol.clone(), defined),
        }
    }

    /// Records why a function cannot be inlined, or that it can.
    pub(crate) fn note_refusal(&mut self, symbol: &Symbol, refusal: Option<Obstacle>) {
        match refusal {
            Some(refusal) => _ = self.refusals.insert(symbol.clone(), refusal),
            None => _ = self.refusals.remove(symbol),
        }
    }

    pub(crate) fn forget_definitions(&mut self) {
        (self.defined, self.spare_growth, self.kept_cost) =
            (Map::default(), limits::MODULE_GROWTH, 0);
        self.handed_facts.clear();
        self.refusals.clear();
    }

    /// Drops all summaries and bodies, since each may rest on any other.
    #[cfg(feature = "module")]
    pub(crate) fn distrust_definitions(&mut self) {
        self.defined.values_mut().for_each(|it| *it = None);
        self.kept_cost = 0;
    }

    /// How many calls to a function the batch had before it was optimized, if these are its only
    /// uses: it need not exist, and its address is not taken. Once they are inlined, it is dropped.
    pub(crate) fn call_sites(&self, symbol: SymbolRef) -> Option<u32> {
        self.call_sites.get(&symbol).copied()
    }

    /// Lets the module grow by a multiple of a function's size.
    pub(crate) fn grant_growth(&mut self, func: &Function) {
        self.spare_growth += 8 * func.dfg.num_insts() as u64;
    }

    pub(crate) fn bind_name(&mut self, user: UserExternalName, name: &str) {
        let name = Arc::<str>::from(name);
        self.users.insert(name.clone(), user.clone());
        self.names.insert(user, name);
    }

    /// Whether any name has been bound.
    #[cfg(feature = "std")]
    pub(crate) fn has_names(&self) -> bool {
        !self.names.is_empty()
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
        &'a self,
        facts: &'a Facts,
        symbol: SymbolRef,
    ) -> Option<&'a FunctionFacts> {
        if let Some(handed) = self.handed_facts.get(&symbol) {
            return Some(handed);
        }
        if facts.functions.is_empty() {
            return None;
        }
        let found = facts.functions.get(&symbol);
        let found = found.or_else(|| facts.functions.get(&self.by_name(symbol)));
        found.filter(|it| !it.from_preset || !self.defined.contains_key(&symbol))
    }
}
