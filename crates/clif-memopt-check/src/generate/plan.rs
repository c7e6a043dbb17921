//! The choices that hold for a whole module, and the inputs that suit it.

use super::described;
use super::dice::Dice;
use super::interface::{Interface, Param};
use crate::checker::Checker;
use crate::input::{Input, perilous_pointer};
use crate::release;
use crate::target::{Target, with_setting};
use crate::world::{HEAP, PAGE, READ_ONLY, World};
use clif_memopt::facts::{Access, Extent, FunctionFacts, Memory};
use clif_memopt::{Config, Facts, Level, Pass, Symbol};
use cranelift_codegen::ir::{Type, UserExternalName, types};
use fastrand::Rng;

/// Where ordinary pointer parameters point.
pub(super) const SHARED: u64 = HEAP.start + 0x100;
pub(super) const BUFFER: u64 = HEAP.start + 0x400;
pub(super) const BUFFER_SIZE: u32 = 320;
/// Takes pointers and unwritten bytes, and is never read.
pub(super) const SINK: u64 = HEAP.start + 0x800;
/// A flag that another thread writes.
pub(super) const FLAG: u64 = HEAP.start + 0xc00;
/// Where a perilous pointer points when all is well.
pub(super) const SAFE_HARBOUR: u64 = HEAP.start + 2 * PAGE;
pub(super) const NEVER_WRITTEN: u64 = READ_ONLY.start + 0x800;
/// A block that the caller allocated, alone in its page.
pub(super) const FOREIGN_BLOCK: u64 = HEAP.start + PAGE;
/// One program in this many goes through Cranelift's back end as well as its optimizer, and as
/// many are verified after each of our passes.
const LOWERED_ONE_IN: u32 = 10;
/// The name of a function that gives the difference of its two parameters.
const SUBTRACTION: &str = "subtract";
/// The size of each piece of constant data.
pub(super) const CONSTANT_SIZE: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Regions {
    Unused,
    /// Each function numbers them in its own way.
    PerFunction,
    ModuleWide,
}

pub(super) struct Plan {
    pub(super) target: Target,
    /// It must compile, link and run.
    pub(super) native: bool,
    /// It has big-endian accesses, which neither target can compile.
    pub(super) big_endian: bool,
    /// Some function has a stack map.
    pub(super) has_stack_maps: bool,
    pub(super) regions: Regions,
    /// The type that the import `narrow` takes.
    pub(super) narrow: Type,
    has_foreign_block: bool,
    pub(super) defined: Vec<Interface>,
    pub(super) imports: Vec<Interface>,
    /// An import whose facts are given only at calls. No other has its signature.
    pub(super) known_by_site: Interface,
}

impl Plan {
    pub(super) fn new(dice: &mut Dice, native: Option<Target>) -> Self {
        let target = native.unwrap_or_else(|| dice.pick(&Target::ALL));
        let native = native.is_some();
        let regions = dice.pick(&[
            Regions::Unused,
            Regions::Unused,
            Regions::PerFunction,
            Regions::ModuleWide,
        ]);
        let (numbered, tail) = (dice.percent(25), dice.percent(12));
        let by_value = target != Target::Aarch64;
        let count = dice.pick(&[1, 1, 1, 2, 2, 3]);
        let define = |index| {
            let name = format!("f{index}");
            let symbol =
                if numbered { UserExternalName::new(0, index).into() } else { Symbol::Name(name) };
            Interface::defined(dice, symbol, tail, by_value, native)
        };
        let mut defined: Vec<_> = (0..count).map(define).collect();
        if dice.percent(12) {
            let facts = dice.percent(30).then(|| FunctionFacts::default().do_not_optimize());
            let helper = Interface::new(SUBTRACTION, &[Param::Word; 2], &[types::I64]);
            defined.insert(0, Interface { facts, ..helper });
        }
        let narrow = dice.pick(&[types::I8, types::I8, types::I16]);
        let mut imports = vec![
            Interface::new("unknown", &[Param::Word], &[types::I64]),
            Interface::new("keep", &[Param::pointer(8)], &[]),
            Interface::new("narrow", &[Param::Narrow(narrow)], &[]),
        ];
        if !native && dice.percent(50) {
            let size = dice.pick(&[16, 32]);
            let facts = FunctionFacts::pure().borrows(0, Access::Initialize, Extent::Bytes(size));
            let make = Interface::new("make", &[Param::pointer(size), Param::Word], &[]);
            imports.push(Interface { facts: Some(facts), ..make });
        }
        if by_value && !native && dice.percent(30) {
            imports.push(Interface::new("by_value", &[Param::ByValue(dice.pick(&[16, 24]))], &[]));
        }
        for index in 0..dice.between(1, 4) {
            let by_address = !native && dice.percent(15);
            let name = format!("described{index}");
            let symbol = if by_address {
                Symbol::Address(0x7000_0000 + 16 * u64::from(index))
            } else {
                Symbol::Name(name)
            };
            imports.push(Interface::described(dice, symbol, native));
        }
        let mut known_by_site = Interface::described(dice, "known_by_site".into(), native);
        known_by_site.params.push(Param::Narrow(types::I16));
        Self {
            known_by_site,
            target,
            native,
            has_stack_maps: false,
            big_endian: !native && dice.percent(30),
            narrow,
            has_foreign_block: !native,
            regions,
            defined,
            imports,
        }
    }

    /// The plan for functions that were not generated.
    pub(super) fn foreign(dice: &mut Dice) -> Self {
        let (defined, imports) = Default::default();
        Self {
            defined,
            imports,
            big_endian: false,
            regions: Regions::Unused,
            ..Self::new(dice, None)
        }
    }

    pub(super) fn subtraction(&self) -> Option<Interface> {
        let first = self.defined.first();
        first.filter(|it| matches!(&it.symbol, Symbol::Name(name) if name == SUBTRACTION)).cloned()
    }

    /// Whether a function may free the caller's block, which must happen only once in a run.
    pub(super) fn take_foreign_block(&mut self, index: usize) -> bool {
        index + 1 == self.defined.len() && std::mem::take(&mut self.has_foreign_block)
    }

    /// A checker with facts and a configuration, and a word for each setting.
    pub(super) fn checker(&self, dice: &mut Dice) -> (Checker, Vec<String>) {
        let mut notes = Vec::new();
        let mut choose = |chance, note: &str| {
            let chosen = dice.percent(chance);
            notes.extend(chosen.then(|| note.to_string()));
            chosen
        };
        let (inlines, mut config) = (choose(40, "inlining"), Config::default());
        if inlines || choose(30, "no inlining") {
            config = config.inlining(inlines);
        }
        let config = config
            .summaries(!choose(8, "no summaries"))
            .libcalls(choose(40, "libcalls"))
            .level(if choose(8, "fast level") { Level::Fast } else { Level::Full });
        let mut facts = Facts::default();
        type Addition = (u32, &'static str, fn(Facts) -> Facts);
        let additions: [Addition; 6] = [
            (if self.native { 100 } else { 85 }, "libc", Facts::libc),
            (if self.native { 0 } else { 90 }, "objc", Facts::objc),
            (15, "memory stays mapped", Facts::memory_stays_mapped),
            (4, "region 2 is volatile", |facts| facts.volatile_region(2)),
            (3, "region 1 is volatile", |facts| facts.volatile_region(1)),
            (1, "all memory is volatile", Facts::all_memory_volatile),
        ];
        for (chance, note, add) in additions {
            facts = if choose(chance, note) { add(facts) } else { facts };
        }
        let visible = if choose(8, "nothing is visible after a trap") {
            Memory::Nothing
        } else if self.regions == Regions::ModuleWide
            && choose(15, "region 1 is visible after a trap")
        {
            Memory::Regions(vec![1])
        } else {
            Memory::Anything
        };
        let mut isa = self.target.isa();
        let settings = [
            (if release::HAS_LICM_SETTING { 3 } else { 0 }, "enable_licm", "false"),
            (6, "opt_level", "none"),
            (3, "enable_alias_analysis", "false"),
        ];
        for (chance, name, value) in settings {
            if choose(chance, &format!("{name}={value}")) {
                isa = with_setting(&*isa, name, value);
            }
        }
        let optimizes_visible = choose(25, "visible memory is optimized");
        let has_module_wide_srclocs = choose(30, "module-wide source locations");
        let chance = if self.defined.is_empty() { 100 } else { 100 / LOWERED_ONE_IN };
        let lowers = self.can_be_lowered() && choose(chance, "lowered");
        let config = config.verify_passes(choose(chance, "passes are verified"));
        let is_module_wide =
            self.regions == Regions::ModuleWide && choose(90, "module-wide regions");
        let config = self.limit(dice, config, &mut notes);
        let checker = Checker::new(isa, config)
            .facts(self.describe(facts))
            .optimize_visible_memory(optimizes_visible)
            .module_wide_source_locations(has_module_wide_srclocs);
        let mut checker = checker.visible_after_trap(visible).module_wide_regions(is_module_wide);
        checker.terms.keeps_frames = !inlines;
        (checker.patience, checker.lowers) = (300, lowers);
        (checker, notes)
    }

    pub(super) fn can_be_lowered(&self) -> bool {
        !(self.big_endian || self.has_stack_maps && self.passes_by_value())
    }

    /// Cranelift's back end fails a debug assertion on such a call if it has a stack map.
    pub(super) fn passes_by_value(&self) -> bool {
        let mut params = self.defined.iter().chain(&self.imports).flat_map(|it| &it.params);
        params.any(|it| matches!(it, Param::ByValue(_)))
    }

    /// Sometimes leaves out passes, so that each meets what the others would have removed.
    fn limit(&self, dice: &mut Dice, config: Config, notes: &mut Vec<String>) -> Config {
        let passes: Vec<_> = match dice.below(10) {
            0 => vec![dice.pick(Pass::ALL)],
            1 | 2 => Pass::ALL.iter().copied().filter(|_| dice.percent(60)).collect(),
            _ => return config,
        };
        notes.push(format!(
            "passes {}",
            passes.iter().map(|it| it.name()).collect::<Vec<_>>().join(",")
        ));
        config.passes(passes)
    }

    fn describe(&self, facts: Facts) -> Facts {
        let counting: Vec<_> = (1..=CONSTANT_SIZE as u8).collect();
        let facts =
            facts.constant("table", counting).constant("blank", [0x5a; CONSTANT_SIZE as usize]);
        let facts = described::with_helpers(facts);
        let described = self.defined.iter().chain(&self.imports);
        described.fold(facts, |facts, it| match &it.facts {
            Some(known) => facts.function(it.symbol.clone(), known.clone()),
            None => facts,
        })
    }

    pub(super) fn input(&self, entry: usize, seed: u64) -> Input {
        let mut rng = Rng::with_seed(seed);
        let world = World {
            seed: rng.u64(..),
            calm: rng.u8(..8) == 0,
            native: self.native,
            ..World::default()
        };
        let args = self.defined[entry].params.iter().map(|param| match *param {
            Param::Interior(_) if rng.u8(..4) == 0 => SHARED + 0x80,
            Param::Interior(depth) if rng.bool() => SHARED + u64::from(depth) - 12 + rng.u64(..40),
            Param::Interior(depth) => SHARED + u64::from(depth) + 8 * rng.u64(..3),
            Param::Pointer { .. } | Param::ByValue(_) => SHARED + 8 * rng.u64(..3),
            Param::Buffer => BUFFER,
            Param::Perilous if rng.bool() => perilous_pointer(&mut rng),
            Param::Perilous if self.regions == Regions::Unused && rng.bool() => {
                SHARED + 4 * rng.u64(..4)
            }
            Param::Perilous => SAFE_HARBOUR,
            Param::Control => rng.u32(..).into(),
            Param::Word | Param::Length(_) | Param::Narrow(_) => world.word(rng.u64(..)),
        });
        Input { args: args.map(u128::from).collect(), world }
    }
}
