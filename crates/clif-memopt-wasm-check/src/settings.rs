//! The engine settings that change the IR.

use crate::dice::Dice;
use wasmtime::{Collector, Config, Inlining, OptLevel};

/// How accesses are kept in bounds. Each gives addresses another shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Wasmtime's default: none for a 32-bit memory, which cannot move.
    GuardPages,
    /// The access's end against the length, of a memory that moves as it grows.
    Explicit,
    /// The index against the length, with guard pages for the offset.
    SmallGuard,
    /// The access's end against a constant, with unmapped pages up to there.
    SmallReservation,
    /// As `Explicit`, with a conditional trap in place of the Spectre guard.
    NoSpectreGuards,
    /// As `Explicit`, with a branch to a call, and no handler for faults.
    NoSignals,
}

impl Checks {
    /// All of them.
    pub const ALL: [Self; 6] = [
        Self::GuardPages,
        Self::Explicit,
        Self::SmallGuard,
        Self::SmallReservation,
        Self::NoSpectreGuards,
        Self::NoSignals,
    ];

    /// Sets up linear memories and the GC heap this way.
    pub fn apply(self, config: &mut Config) {
        let (reservation, guard) = match self {
            Self::GuardPages => return,
            Self::SmallGuard => (0, 1 << 16),
            Self::SmallReservation => (1 << 24, 0),
            Self::Explicit | Self::NoSpectreGuards | Self::NoSignals => (0, 0),
        };
        let may_move = reservation == 0;
        config.memory_reservation(reservation).memory_guard_size(guard).memory_may_move(may_move);
        config
            .gc_heap_reservation(reservation)
            .gc_heap_guard_size(guard)
            .gc_heap_may_move(may_move);
        config.memory_reservation_for_growth(0).gc_heap_reservation_for_growth(0);
        config.signals_based_traps(self != Self::NoSignals);
        if self == Self::NoSpectreGuards {
            // SAFETY: the code stays correct, and is not an attacker's.
            unsafe { config.cranelift_flag_set("enable_heap_access_spectre_mitigation", "false") };
        }
    }
}

/// The settings of both sides of a case.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How accesses are checked.
    pub checks: Checks,
    /// The garbage collector.
    pub collector: Collector,
    /// Whether fuel is counted.
    pub fuel: bool,
    /// Whether loops poll the epoch.
    pub epochs: bool,
    /// Whether Wasmtime inlines.
    pub inlining: bool,
    /// Whether Cranelift optimizes.
    pub optimize: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self::draw(&mut Dice::new(&[]))
    }
}

impl Settings {
    pub(crate) fn draw(dice: &mut Dice<'_>) -> Self {
        let common = dice.pick(&[Checks::GuardPages, Checks::Explicit]);
        Self {
            checks: if dice.one_in(2) { dice.pick(&Checks::ALL) } else { common },
            collector: dice.pick(&[
                Collector::Copying,
                Collector::DeferredReferenceCounting,
                Collector::Null,
            ]),
            fuel: dice.one_in(4),
            epochs: dice.one_in(4),
            inlining: dice.one_in(4),
            optimize: !dice.one_in(8),
        }
    }

    /// A stock configuration, with every proposal that the generators use.
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true);
        config.wasm_custom_page_sizes(true).wasm_wide_arithmetic(true).shared_memory(true);
        config.collector(self.collector).parallel_compilation(false);
        config.consume_fuel(self.fuel).epoch_interruption(self.epochs);
        config.compiler_inlining(if self.inlining { Inlining::Yes } else { Inlining::No });
        config.cranelift_opt_level(if self.optimize { OptLevel::Speed } else { OptLevel::None });
        self.checks.apply(&mut config);
        config
    }
}
