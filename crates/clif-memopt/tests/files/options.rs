//! The configuration, facts and targets of a test.

use anyhow::{Result, bail};
use clif_memopt::facts::{Access, Extent, FunctionFacts, Inline, Memory, Role};
use clif_memopt::{Config, Facts, Level, Pass, Symbol};
use clif_memopt_check::{Checker, Target};
use cranelift_codegen::ir::{Function, StackSlot};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

pub(crate) struct Options {
    pub(crate) targets: Vec<Target>,
    /// Whether the test is repeated with every `notrap` taken out.
    pub(crate) also_trapping: bool,
    /// Whether the checker, or Cranelift's back end, cannot take the input.
    pub(crate) no_checker: bool,
    config: Config,
    /// Most tests are about calls that stay, so inlining is off unless they ask.
    inlining: Option<bool>,
    passes: Vec<Pass>,
    facts: Facts,
    visible_after_trap: Memory,
    module_wide_regions: bool,
    optimizes_visible_memory: bool,
    settings: Vec<(String, String)>,
}

/// What every test knows about the imports and data with these names.
fn common_facts() -> Facts {
    let pure = FunctionFacts::pure;
    let lends = |facts: FunctionFacts, access| facts.borrows(0, access, Extent::Param(1));
    let in_region = || Memory::Regions(vec![2]);
    Facts::default()
        .function("produce", lends(pure(), Access::Initialize))
        .function("produce_or_fail", lends(FunctionFacts::default(), Access::Initialize))
        .function("inspect", lends(pure(), Access::Read))
        .function("inspect_then_anything", lends(FunctionFacts::default(), Access::Read))
        .function("update", lends(pure(), Access::ReadWrite))
        .function("hash", pure())
        .function("clone", FunctionFacts::default().always_returns().clones(0, 16))
        .function("trapping_clone", FunctionFacts::default().clones(0, 16))
        .function("drop", FunctionFacts::default().drops(0, 16))
        .function("drop_other_kind", FunctionFacts::default().drops(1, 16))
        .function("identity", FunctionFacts::default().returns_param(0))
        .function("touch_second_region", pure().reads(in_region()).writes(in_region()))
        .function("save_state", FunctionFacts::with_role(Role::ReturnsTwice))
        .function(Symbol::Address(0x7000), lends(pure(), Access::Initialize))
        .function("forced", FunctionFacts::default().inline(Inline::Always))
        .function("forbidden", FunctionFacts::default().inline(Inline::Never))
        .constant("sevens", [7; 512])
        .constant("counting", Vec::from_iter(0..=u8::MAX))
        .volatile_region(99)
}

impl Default for Options {
    fn default() -> Self {
        Self {
            targets: vec![Target::X64, Target::Aarch64],
            also_trapping: false,
            no_checker: false,
            config: Config::default().verify_passes(true).remarks(true),
            inlining: Some(false),
            passes: Pass::ALL.into(),
            facts: common_facts(),
            visible_after_trap: Memory::Anything,
            module_wide_regions: false,
            optimizes_visible_memory: false,
            settings: vec![("enable_verifier".into(), "true".into())],
        }
    }
}

impl Options {
    /// Applies one word of a `; with:` line.
    pub(crate) fn set(&mut self, func: &Function, option: &str) -> Result<()> {
        let (config, facts) = (self.config.clone(), self.facts.clone());
        let own = facts.of(&Symbol::from(&func.name)).cloned().unwrap_or_default();
        let describe = |own| facts.clone().function(&func.name, own);
        match option.split_once('=').unwrap_or((option, "")) {
            ("also-trapping", _) => self.also_trapping = true,
            ("no-checker", _) => self.no_checker = true,
            ("x86_64", _) => self.targets = vec![Target::X64],
            ("aarch64", _) => self.targets = vec![Target::Aarch64],
            ("passes", list) => self.passes = Pass::parse_list(list)?,
            ("fast", _) => self.config = config.level(Level::Fast),
            ("inlining", _) => self.inlining = Some(true),
            ("default-inlining", _) => self.inlining = None,
            ("no-summaries", _) => self.config = config.summaries(false),
            ("libcalls", _) => self.config = config.libcalls(true),
            ("optimize-visible-memory", _) => self.optimizes_visible_memory = true,
            ("module-wide-regions", _) => self.module_wide_regions = true,
            ("visible-after-trap", "nothing") => self.visible_after_trap = Memory::Nothing,
            ("visible-after-trap", id) => {
                self.visible_after_trap = Memory::Regions(vec![id.parse()?]);
            }
            ("libc", _) => self.facts = facts.libc(),
            ("objc", _) => self.facts = facts.objc(),
            ("all-volatile", _) => self.facts = facts.all_memory_volatile(),
            ("never-polled", _) => self.facts = facts.memory_is_never_polled(),
            ("contiguous", id) => self.facts = facts.contiguous_region(id.parse()?),
            ("stays-mapped", _) => self.facts = facts.memory_stays_mapped(),
            // These describe the function itself, and its first parameter.
            ("no-alias", _) => self.facts = describe(own.no_alias(0)),
            ("writable", bytes) => self.facts = describe(own.writable(0, bytes.parse()?)),
            ("opt-out", _) => self.facts = describe(own.do_not_optimize()),
            ("volatile-slot", slot) => {
                self.facts = describe(own.volatile_slot(StackSlot::from_u32(slot.parse()?)));
            }
            (_, "") => bail!("unknown option {option}"),
            // One of Cranelift's settings.
            (name, value) => self.settings.push((name.into(), value.into())),
        }
        Ok(())
    }

    pub(crate) fn runs_every_pass(&self) -> bool {
        self.passes == Pass::ALL
    }

    pub(crate) fn config(&self) -> Config {
        self.inlining
            .into_iter()
            .fold(self.config.clone(), Config::inlining)
            .passes(self.passes.iter().copied())
            .facts(self.facts.clone())
            .visible_after_trap(self.visible_after_trap.clone())
            .module_wide_regions(self.module_wide_regions)
            .optimize_visible_memory(self.optimizes_visible_memory)
    }

    pub(crate) fn checker(&self, isa: OwnedTargetIsa) -> Checker {
        Checker::new(isa, self.config())
            .facts(self.facts.clone())
            .visible_after_trap(self.visible_after_trap.clone())
            .module_wide_regions(self.module_wide_regions)
            .optimize_visible_memory(self.optimizes_visible_memory)
    }

    pub(crate) fn isa(&self, target: Target) -> Result<OwnedTargetIsa> {
        let (usual, mut flags) = (target.isa(), settings::builder());
        for flag in usual.flags().iter() {
            flags.set(flag.name, &flag.value_string())?;
        }
        for (name, value) in &self.settings {
            flags.set(name, value)?;
        }
        Ok(isa::Builder::from_target_isa(&*usual).finish(settings::Flags::new(flags))?)
    }
}
