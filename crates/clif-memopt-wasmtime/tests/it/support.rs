//! Instances of a module, with and without the optimizer.

use clif_memopt_wasmtime::{Recorder, Switch, Totals};
use wasmtime::{Config, Engine, Instance, Module, Store, Trap, WasmBacktrace};

pub(crate) const PAGE: u32 = 1 << 16;

/// No guard pages, and a memory that moves whenever it grows.
pub(crate) fn explicit_checks() -> Config {
    let mut config = Config::new();
    config.memory_reservation(0).memory_guard_size(0).memory_reservation_for_growth(0);
    config.gc_heap_reservation(0).gc_heap_guard_size(0);
    config
}

/// An engine that runs every pass, the verifier and the audit.
pub(crate) fn optimizing(config: &Config) -> (Engine, Recorder) {
    let (mut config, recorder) = (config.clone(), Recorder::default());
    Switch::default().recorder(&recorder).apply(config.cranelift_debug_verifier(true));
    (Engine::new(&config).unwrap(), recorder)
}

/// An instance that exports a function `f(i32, i32) -> i32`.
pub(crate) struct Guest {
    pub store: Store<()>,
    pub instance: Instance,
}

/// A trap, and the functions of its backtrace.
pub(crate) type Failure = (Trap, Vec<u32>);

impl Guest {
    pub(crate) fn new(engine: &Engine, text: &str) -> Self {
        let mut store = Store::new(engine, ());
        let instance = Instance::new(&mut store, &Module::new(engine, text).unwrap(), &[]).unwrap();
        Self { store, instance }
    }

    pub(crate) fn call(&mut self, a: u32, b: u32) -> Result<u32, Failure> {
        let f = self.instance.get_typed_func(&mut self.store, "f").unwrap();
        f.call(&mut self.store, (a, b)).map_err(|error| {
            let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
            (*error.downcast_ref().unwrap(), frames.iter().map(|it| it.func_index()).collect())
        })
    }

    pub(crate) fn memories(&mut self) -> Vec<Vec<u8>> {
        let memories: Vec<_> =
            self.instance.exports(&mut self.store).filter_map(|it| it.into_memory()).collect();
        memories.iter().map(|memory| memory.data(&self.store).to_vec()).collect()
    }
}

/// Checks that `f` does the same on both sides, for every first argument near the ends of a page
/// and of the 32-bit range. Returns what the optimizer did.
pub(crate) fn compare(config: &Config, text: &str) -> Totals {
    let (engine, recorder) = optimizing(config);
    let mut ours = Guest::new(&engine, text);
    let mut stock = Guest::new(&Engine::new(config).unwrap(), text);
    for a in (0..20).chain(PAGE - 140..PAGE + 2).chain(u32::MAX - 20..=u32::MAX) {
        let b = 0x100 + a % 251;
        assert_eq!(ours.call(a, b), stock.call(a, b), "f({a}, {b}) of {text}");
        assert!(ours.memories() == stock.memories(), "memory after f({a}, {b}) of {text}");
    }
    recorder.take()
}
