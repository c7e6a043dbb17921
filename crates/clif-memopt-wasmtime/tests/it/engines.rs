//! The switch belongs to an engine, and the rest of Wasmtime works as before.

use crate::support::{Guest, optimizing};
use clif_memopt_wasmtime::clif_memopt::Pass;
use clif_memopt_wasmtime::{Recorder, Switch};
use wasmtime::{Cache, CacheConfig, Config, Engine, Instance, Module, Store};

/// Many functions, for the threads to share.
fn module() -> String {
    let function = |index| {
        format!(
            r#"(func (export "f{index}") (export "{}") (param i32 i32) (result i32)
                (memory.fill (local.get 0) (local.get 1) (i32.const {index}))
                (i32.load (local.get 0)))"#,
            if index == 4 { "f".into() } else { format!("g{index}") }
        )
    };
    format!("(module (memory 1) {})", (1..=40).map(function).collect::<String>())
}

fn artifact(config: &Config) -> Vec<u8> {
    Engine::new(config).unwrap().precompile_module(module().as_bytes()).unwrap()
}

fn code(engine: &Engine) -> Vec<u8> {
    Module::new(engine, module()).unwrap().text().to_vec()
}

#[test]
fn engines_with_and_without_us_live_in_one_process() {
    let (before, expected) = (Engine::default(), code(&Engine::default()));
    let (ours, recorder) = optimizing(&Config::new());
    assert!(code(&ours) != expected);
    assert_eq!(recorder.take().inlined_bulk_operations, 40);
    assert!(code(&before) == expected && code(&Engine::default()) == expected);
    assert_eq!(recorder.take().functions, 0);
}

#[test]
fn without_passes_the_artifact_is_stock_wasmtimes() {
    let none = artifact(Switch::default().passes([]).apply(&mut Config::new()));
    assert!(none == artifact(&Config::new()));
}

#[test]
fn parallel_compilation_gives_the_same_artifact() {
    let [serial, parallel] = [false, true]
        .map(|on| artifact(clif_memopt_wasmtime::enable(Config::new().parallel_compilation(on))));
    assert!(serial == parallel);
}

#[test]
fn the_switch_outlives_its_recorder() {
    let mut config = Config::new();
    Switch::default().recorder(&Recorder::default()).apply(&mut config);
    assert!(artifact(&config) == artifact(clif_memopt_wasmtime::enable(&mut Config::new())));
}

#[test]
fn a_stock_engine_loads_our_artifact() {
    let artifact = artifact(clif_memopt_wasmtime::enable(&mut Config::new()));
    let mut store = Store::new(&Engine::default(), ());
    // SAFETY: Wasmtime has just made these bytes.
    let module = unsafe { Module::deserialize(store.engine(), artifact) }.unwrap();
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    assert_eq!(Guest { store, instance }.call(8, 1), Ok(0x0101_0101));
}

#[test]
fn the_cache_keeps_each_choice_of_passes_apart() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(CacheConfig::new().with_directory(folder.path()).clone()).unwrap();
    let compile = |passes: &[Pass]| {
        let mut config = Config::new();
        Switch::default().passes(passes.iter().copied()).apply(config.cache(Some(cache.clone())));
        (code(&Engine::new(&config).unwrap()), cache.cache_hits())
    };
    let choices = [Pass::ALL, &[], &[Pass::Dse]];
    let first = choices.map(compile);
    assert!(first.iter().all(|&(_, hits)| hits == 0));
    for ((passes, (expected, _)), hits) in choices.into_iter().zip(first).zip(1..) {
        assert!(compile(passes) == (expected, hits));
    }
}

#[test]
fn code_for_a_debugger_or_for_another_target_is_left_alone() {
    let (mut debugged, mut interpreted) = (Config::new(), Config::new());
    debugged.guest_debug(true);
    interpreted.target("pulley64").unwrap();
    for config in [debugged, interpreted] {
        let (engine, recorder) = optimizing(&config);
        engine.precompile_module(module().as_bytes()).unwrap();
        let totals = recorder.take();
        assert_eq!(
            (totals.functions, totals.inlined_bulk_operations, totals.stats.rewrites()),
            (40, 0, 0)
        );
    }
}
