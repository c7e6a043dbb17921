//! Finds the remedies that work, by optimizing the file again with each.

use super::{Filter, title, weight};
use crate::args::Level;
use crate::facts::Addition;
use crate::input::Program;
use crate::session::{Optimized, Session};
use crate::setup::Setup;
use anyhow::Result;
use clif_memopt::facts::{Access, Extent, FunctionFacts};
use clif_memopt::{Facts, Obstacle, Remark, RemarkKind, Symbol};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    ExternalName, Function, Inst, InstructionData, Opcode, Signature, Value, types,
};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// How many imports the summary proposes to describe.
const MOST_PROPOSED: usize = 3;

/// A slot or instruction of the input, with its function's index.
type Subject = (usize, AnyEntity);

/// An option or a line of a facts file, with the `Config` method that does the same.
pub(super) struct Switch {
    pub option: &'static str,
    method: &'static str,
    apply: fn(&mut Setup),
}

const LIBC: Switch = Switch {
    option: "--facts libc",
    method: "facts(Facts::default().libc())",
    apply: |setup| setup.facts.push(Addition::Preset(Facts::libc)),
};
const VISIBLE_MEMORY: Switch = Switch {
    option: "--optimize-visible-memory",
    method: "optimize_visible_memory(true)",
    apply: |setup| setup.settings.optimize_visible_memory = true,
};
const FULL_LEVEL: Switch = Switch {
    option: "--level full",
    method: "level(Level::Full)",
    apply: |setup| setup.settings.level = Some(Level::Full),
};
const INLINING: Switch = Switch {
    option: "--inline",
    method: "inlining(true)",
    apply: |setup| (setup.settings.inline, setup.settings.no_inline) = (true, false),
};
const FATAL_TRAPS: Switch = Switch {
    option: "--visible-after-trap nothing",
    method: "visible_after_trap(Memory::Nothing)",
    apply: |setup| setup.settings.visible_after_trap = "nothing".parse().ok(),
};
const NO_POLLS: Switch = Switch {
    option: "memory_is_never_polled = true",
    method: "facts(facts.memory_is_never_polled())",
    apply: |setup| setup.facts.push(Addition::Preset(Facts::memory_is_never_polled)),
};

pub(super) enum Change {
    Option(Switch),
    /// These imports only borrow these parameters.
    Borrowing(Vec<(Symbol, BTreeSet<usize>)>),
    /// All imports touch no memory but what they borrow.
    QuietImports,
    /// No function's parameters alias.
    DistinctParams,
}

pub(super) struct Trial {
    pub change: Change,
    /// What no longer meets the obstacle that it did.
    pub resolved: HashSet<Subject>,
}

pub(super) struct Trials {
    pub all: Vec<Trial>,
    imports: HashMap<Symbol, Import>,
}

/// A callee that has no body, no facts and no preset.
#[derive(Clone)]
struct Import {
    /// The parameters that are pointer-sized in all its signatures, of which it may have several.
    pointers: BTreeSet<usize>,
    /// Those that are passed a slot's address.
    lent: BTreeSet<usize>,
}

impl Trials {
    pub(super) fn run(
        session: &Session,
        program: &Program,
        optimized: &[Optimized],
        filter: &Filter,
    ) -> Result<Self> {
        // The entities that one run creates mean nothing in another.
        let kept = filter
            .all(optimized)
            .filter(|(at, it)| program.functions[*at].line_of(it.subject).is_some());
        let kept: Vec<_> = kept.filter_map(|(at, it)| Some((at, it, obstacle(it)?))).collect();
        let recorded = program.dump.as_ref().map(|it| it.for_named_functions());
        let (settings, facts) = session.setup.over(recorded.as_ref())?;
        let mut trials = Self { all: Vec::new(), imports: imports(program, optimized, &facts) };

        let is_met = |wanted| kept.iter().any(|it| it.2 == wanted);
        let callees = || kept.iter().filter_map(|it| it.1.callee.as_ref());
        let (libc, own) = (Facts::default().libc(), own_names(program));
        let calls_libc = callees().any(|it| libc.of(it).is_some() && facts.of(it).is_none());
        let proposed = trials.most_obstructive(&kept);
        let changes = [
            (calls_libc, Change::Option(LIBC)),
            (is_met(Obstacle::AsWritten), Change::Option(VISIBLE_MEMORY)),
            (matches!(settings.level, Some(Level::Fast)), Change::Option(FULL_LEVEL)),
            (!settings.inline && callees().any(|it| own.contains(it)), Change::Option(INLINING)),
            (!proposed.is_empty(), Change::Borrowing(proposed)),
            (is_met(Obstacle::Poll), Change::Option(NO_POLLS)),
            (is_met(Obstacle::MayTrap), Change::Option(FATAL_TRAPS)),
            (callees().any(|it| trials.imports.contains_key(it)), Change::QuietImports),
            (is_met(Obstacle::MayAlias), Change::DistinctParams),
        ];
        for (_, change) in changes.into_iter().filter(|it| it.0) {
            let setup = trials.setup(&change, session.setup.clone(), program, &facts);
            // A made-up fact may not fit, and is then no remedy.
            let Ok(outputs) = session.run_library(program, &setup) else { continue };
            let remarks = outputs.iter().enumerate().flat_map(|(at, it)| {
                it.stats
                    .remarks()
                    .iter()
                    .filter_map(move |it| Some(((at, it.subject), obstacle(it)?)))
            });
            let left: HashMap<Subject, Obstacle> = remarks.collect();
            let resolved = kept.iter().filter(|&&(at, remark, before)| {
                is_resolved(before, left.get(&(at, remark.subject)).copied())
            });
            let resolved = resolved.map(|it| (it.0, it.1.subject)).collect();
            trials.all.push(Trial { change, resolved });
        }
        Ok(trials)
    }

    /// The imports that the most slots escape to, with the parameters by which they do.
    fn most_obstructive(
        &self,
        kept: &[(usize, &Remark, Obstacle)],
    ) -> Vec<(Symbol, BTreeSet<usize>)> {
        let mut weights = HashMap::<&Symbol, u64>::new();
        for (_, remark, _) in kept.iter().filter(|it| it.2 == Obstacle::KeptByCallee) {
            if let Some(callee) = &remark.callee {
                *weights.entry(callee).or_default() += weight(remark.loop_depth);
            }
        }
        let mut ranked: Vec<_> = weights.into_iter().collect();
        ranked.sort_by_cached_key(|(callee, weight)| (Reverse(*weight), callee.to_string()));
        let lent = |(callee, _): (&Symbol, _)| {
            Some((callee.clone(), self.imports.get(callee)?.lent.clone()))
        };
        ranked
            .into_iter()
            .filter_map(lent)
            .filter(|it| !it.1.is_empty())
            .take(MOST_PROPOSED)
            .collect()
    }

    fn setup(&self, change: &Change, mut setup: Setup, program: &Program, facts: &Facts) -> Setup {
        let borrowing = |facts, params: &BTreeSet<usize>| {
            let borrows =
                |facts: FunctionFacts, &it| facts.borrows(it, Access::ReadWrite, Extent::Unknown);
            params.iter().fold(facts, borrows)
        };
        let described: Vec<_> = match change {
            Change::Option(switch) => {
                (switch.apply)(&mut setup);
                return setup;
            }
            Change::Borrowing(imports) => {
                let described = imports
                    .iter()
                    .map(|(name, lent)| (name.clone(), borrowing(FunctionFacts::default(), lent)));
                described.collect()
            }
            Change::QuietImports => {
                // A call that had no effect at all would be removed.
                let mut quiet = FunctionFacts::pure();
                quiet.may_diverge = true;
                self.imports
                    .iter()
                    .map(|(name, it)| (name.clone(), borrowing(quiet.clone(), &it.lent)))
                    .collect()
            }
            Change::DistinctParams => {
                let distinct = program.functions.iter().map(|it| {
                    let name = Symbol::from(&it.func.name);
                    let known = facts.of(&name).cloned().unwrap_or_default();
                    (
                        name,
                        pointers(&it.func.signature)
                            .into_iter()
                            .fold(known, FunctionFacts::no_alias),
                    )
                });
                distinct.collect()
            }
        };
        setup.facts.push(Addition::Functions(Arc::from(described)));
        setup
    }

    /// The first change that would do away with what a remark is about.
    pub(super) fn remedy(&self, function: usize, remark: &Remark) -> Option<String> {
        let obstacle = obstacle(remark)?;
        let import = remark.callee.as_ref().filter(|it| self.imports.contains_key(it)).map(title);
        let mut working =
            self.all.iter().filter(|it| it.resolved.contains(&(function, remark.subject)));
        working.find_map(|trial| match (&trial.change, obstacle) {
            (Change::Option(Switch { option, method, .. }), _) => {
                Some(format!("use `{option}`, which is `Config::{method}`"))
            }
            (Change::Borrowing(_) | Change::QuietImports, Obstacle::KeptByCallee) => Some(format!(
                "describe the parameter of {} as borrowed, if it is",
                import.as_ref()?
            )),
            (Change::Borrowing(_) | Change::QuietImports, Obstacle::Call) => {
                Some(format!("state what {} borrows, reads and writes", import.as_ref()?))
            }
            (Change::DistinctParams, Obstacle::MayAlias) => {
                Some("mark the function's pointer parameters as `no_alias`, if they are".into())
            }
            _ => None,
        })
    }
}

pub(super) fn obstacle(remark: &Remark) -> Option<Obstacle> {
    if let RemarkKind::Kept { obstacle, .. } = remark.kind { Some(obstacle) } else { None }
}

/// A slot that is only lent stays in memory, but its accesses can be optimized.
fn is_resolved(before: Obstacle, after: Option<Obstacle>) -> bool {
    match after {
        None | Some(Obstacle::OnlyAddress) => after != Some(before),
        Some(after) => before == Obstacle::KeptByCallee && after == Obstacle::UsedByCallee,
    }
}

fn own_names(program: &Program) -> HashSet<Symbol> {
    program.functions.iter().map(|it| Symbol::from(&it.func.name)).collect()
}

fn pointers(signature: &Signature) -> BTreeSet<usize> {
    (0..signature.params.len())
        .filter(|&it| signature.params[it].value_type == types::I64)
        .collect()
}

fn imports(program: &Program, optimized: &[Optimized], facts: &Facts) -> HashMap<Symbol, Import> {
    let (own, known) = (own_names(program), facts.clone().libc());
    let mut imports = HashMap::<Symbol, Import>::new();
    for func in optimized.iter().map(|it| &it.func) {
        for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
            let Some((callee, args)) = call(func, inst) else { continue };
            if own.contains(&callee) || known.of(&callee).is_some() {
                continue;
            }
            let is_pointer =
                |&at: &usize| args.get(at).is_some_and(|&it| func.dfg.value_type(it) == types::I64);
            let fresh = || Import { pointers: (0..args.len()).collect(), lent: BTreeSet::new() };
            let import = imports.entry(callee).or_insert_with(fresh);
            import.pointers.retain(is_pointer);
            import.lent.extend((0..args.len()).filter(|&it| is_slot_address(func, args[it])));
        }
    }
    imports.values_mut().for_each(|it| it.lent.retain(|param| it.pointers.contains(param)));
    imports
}

/// The callee, as facts would name it, and the arguments.
fn call(func: &Function, inst: Inst) -> Option<(Symbol, &[Value])> {
    let dfg = &func.dfg;
    match dfg.insts[inst].analyze_call(&dfg.value_lists, &dfg.exception_tables) {
        CallInfo::NotACall => None,
        CallInfo::Direct(callee, args) | CallInfo::DirectWithSig(callee, _, args) => {
            let symbol = match &dfg.ext_funcs[callee].name {
                ExternalName::TestCase(name) => {
                    Symbol::Name(String::from_utf8_lossy(name.raw()).into())
                }
                ExternalName::User(user) => {
                    func.params.user_named_funcs().get(*user)?.clone().into()
                }
                _ => return None,
            };
            Some((symbol, args))
        }
        CallInfo::Indirect(_, args) => match definition(func, dfg.inst_args(inst)[0])? {
            InstructionData::UnaryImm { imm, .. } => {
                Some((Symbol::Address(imm.bits() as u64), args))
            }
            _ => None,
        },
    }
}

fn definition(func: &Function, value: Value) -> Option<InstructionData> {
    Some(func.dfg.insts[func.dfg.value_def(func.dfg.resolve_aliases(value)).inst()?])
}

/// Whether a value is a `stack_addr`, perhaps with a few offsets added.
fn is_slot_address(func: &Function, value: Value) -> bool {
    let bases = std::iter::successors(definition(func, value), |data| match *data {
        InstructionData::Binary { opcode: Opcode::Iadd, args } => definition(func, args[0]),
        _ => None,
    });
    bases.take(4).any(|it| it.opcode() == Opcode::StackAddr)
}
