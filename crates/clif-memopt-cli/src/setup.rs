//! Makes the library's configuration of the command line, on top of a dump's.

use crate::args::{self, Options, Settings};
use crate::facts::Addition;
use anyhow::Result;
use clif_memopt::{Config, Facts, Level};
use std::io::Read;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A configuration as a dump has it.
#[derive(Clone)]
pub(crate) struct Recorded {
    pub settings: Settings,
    pub facts: Facts,
}

/// What the command line asks of the library.
#[derive(Clone)]
pub(crate) struct Setup {
    pub settings: Settings,
    pub facts: Vec<Addition>,
    pub wants_remarks: bool,
    wants_time: bool,
    wants_pass_times: bool,
}

impl Setup {
    pub(crate) fn new(options: &Options, stdin: &mut dyn Read) -> Result<Self> {
        let facts = options.settings.facts.iter().map(|it| Addition::read(it, stdin));
        let setup = Self {
            settings: options.settings.clone(),
            facts: facts.collect::<Result<_>>()?,
            wants_remarks: options.explain_format().is_some(),
            wants_time: options.time,
            wants_pass_times: options.stats,
        };
        // A mistake in the facts is reported once, and not for each input.
        setup.facts()?;
        Ok(setup)
    }

    /// The facts of the command line alone.
    pub(crate) fn facts(&self) -> Result<Facts> {
        Ok(self.over(None)?.1)
    }

    /// The settings and facts that result if ours override `recorded`.
    pub(crate) fn over(&self, recorded: Option<&Recorded>) -> Result<(Settings, Facts)> {
        let facts = recorded.map(|it| it.facts.clone()).unwrap_or_default();
        let facts = self.facts.iter().try_fold(facts, |facts, it| it.add_to(facts))?;
        let ours = self.settings.clone();
        Ok((recorded.iter().fold(ours, |ours, it| merge(ours, it.settings.clone())), facts))
    }

    pub(crate) fn config(&self, recorded: Option<&Recorded>) -> Result<Config> {
        let (settings, facts) = self.over(recorded)?;
        let mut config = Config::default()
            .facts(facts)
            .summaries(!settings.no_summaries)
            .module_wide_regions(settings.module_wide_regions)
            .module_wide_source_locations(settings.module_wide_source_locations)
            .optimize_visible_memory(settings.optimize_visible_memory)
            .libcalls(settings.libcalls)
            .visible_after_trap(settings.visible_after_trap.map(Into::into).unwrap_or_default())
            .verify_passes(settings.verify_passes)
            .remarks(self.wants_remarks);
        if let Some(passes) = settings.passes {
            config = config.passes(passes.0);
        }
        if let Some(args::Level::Fast) = settings.level {
            config = config.level(Level::Fast);
        }
        if settings.inline || settings.no_inline {
            config = config.inlining(settings.inline);
        }
        if let Some(fuel) = settings.fuel {
            config = config.fuel(fuel);
        }
        if self.wants_time {
            config = config.clock(now).time_passes(self.wants_pass_times);
        }
        Ok(config)
    }
}

fn merge(ours: Settings, under: Settings) -> Settings {
    let chooses_inlining = ours.inline || ours.no_inline;
    Settings {
        passes: ours.passes.or(under.passes),
        level: ours.level.or(under.level),
        inline: if chooses_inlining { ours.inline } else { under.inline },
        no_inline: if chooses_inlining { ours.no_inline } else { under.no_inline },
        no_summaries: ours.no_summaries || under.no_summaries,
        facts: ours.facts,
        module_wide_regions: ours.module_wide_regions || under.module_wide_regions,
        module_wide_source_locations: ours.module_wide_source_locations
            || under.module_wide_source_locations,
        optimize_visible_memory: ours.optimize_visible_memory || under.optimize_visible_memory,
        libcalls: ours.libcalls || under.libcalls,
        visible_after_trap: ours.visible_after_trap.or(under.visible_after_trap),
        fuel: ours.fuel.or(under.fuel),
        verify_passes: ours.verify_passes || under.verify_passes,
    }
}

/// Wall time. Reading a thread's CPU time takes a system call, which would distort short passes.
fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
