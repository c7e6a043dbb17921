//! Epochs, fuel, other threads and traps still see what they saw.

use crate::support::{Guest, PAGE, compare, explicit_checks, optimizing};
use clif_memopt_wasmtime::clif_memopt::Rule;
use std::sync::mpsc;
use std::time::Duration;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Inlining, Instance, MemoryType, Module, SharedMemory, Store, Trap};

/// Counts to its second argument, or for a very long time, in memory.
const COUNTER: &str = r#"(module (memory (export "m") 1)
    (func (export "f") (param $p i32) (param $n i32) (result i32)
        (loop
            (i32.store offset=4 (local.get $p) (i32.const 0))
            (i32.store offset=4 (local.get $p) (i32.load (local.get $p)))
            (i32.store (local.get $p) (i32.add (i32.load (local.get $p)) (i32.const 2)))
            (br_if 0 (i32.ne (i32.load (local.get $p)) (local.get $n))))
        (i32.load offset=4 (local.get $p))))"#;

/// Runs `guest` on a thread and repeats `poke` until it ends, so that a hang fails the test.
fn until_done<T: Send + 'static>(guest: impl FnOnce() -> T + Send + 'static, poke: impl Fn()) -> T {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(guest()));
    let attempts = (0..3000).map(|_| (receiver.recv_timeout(Duration::from_millis(20)), poke()).0);
    attempts.flatten().next().expect("the guest never noticed")
}

#[test]
fn an_epoch_deadline_interrupts_an_optimized_loop() {
    let (engine, recorder) = optimizing(Config::new().epoch_interruption(true));
    let mut guest = Guest::new(&engine, COUNTER);
    assert!(recorder.take().stats.rewrites() > 0);
    guest.store.set_epoch_deadline(5);
    // The count is even, so it never reaches 1.
    let run = move || (guest.call(0, 1), guest.memories().remove(0));
    let (result, memory) = until_done(run, || engine.increment_epoch());
    assert_eq!(result, Err((Trap::Interrupt, vec![0])));
    let word = |at: usize| u32::from_le_bytes(memory[at..at + 4].try_into().unwrap());
    assert!(memory[..8] == [0; 8] || word(0) == word(4).wrapping_add(2), "an iteration was torn");
}

#[test]
fn fuel_is_counted_the_same_and_runs_out_at_the_same_place() {
    let mut config = Config::new();
    config.consume_fuel(true);
    for fuel in [1_000_000, 777] {
        let [stock, ours] = [Engine::new(&config).unwrap(), optimizing(&config).0].map(|engine| {
            let mut guest = Guest::new(&engine, COUNTER);
            guest.store.set_fuel(fuel).unwrap();
            (
                guest.call(0, 2000),
                guest.store.get_fuel().unwrap(),
                guest.memories()[0][..8].to_vec(),
            )
        });
        assert_eq!(ours, stock);
        assert_eq!(ours.0, if fuel == 777 { Err((Trap::OutOfFuel, vec![0])) } else { Ok(1998) });
    }
}

#[test]
fn a_trap_leaves_the_same_code_memory_and_backtrace() {
    let text = r#"(module (memory (export "m") 1)
        (func $initialize (param $p i32) (param $x i32)
            (i32.store8 offset=0 (local.get $p) (local.get $x))
            (i32.store8 offset=1 (local.get $p) (i32.shr_u (local.get $x) (i32.const 8)))
            (i32.store16 offset=2 (local.get $p) (i32.const 7))
            (drop (i32.div_u (i32.const 1) (i32.and (local.get $x) (i32.const 3))))
            (i32.store offset=0 (local.get $p) (i32.const 9))
            (i32.store offset=4 (local.get $p) (i32.const 9)))
        (func (export "f") (param i32 i32) (result i32)
            (call $initialize (local.get 0) (local.get 1)) (i32.const 0)))"#;
    for mut config in [Config::new(), explicit_checks()] {
        compare(&config, text);
        compare(config.compiler_inlining(Inlining::Yes), text);
    }
    let mut guest = Guest::new(&optimizing(&Config::new()).0, text);
    assert_eq!(guest.call(PAGE - 1, 0x0201), Err((Trap::MemoryOutOfBounds, vec![0, 1])));
    assert_eq!(guest.memories()[0].last(), Some(&1));
}

#[test]
fn a_loop_sees_another_thread_write_to_a_shared_memory() {
    let text = r#"(module (import "" "m" (memory 1 1 shared))
        (func (export "f") (result i32) (local $sum i32) (local $spins i32)
            (loop
                (local.set $sum (i32.add (local.get $sum) (i32.load (i32.const 0))))
                (br_if 0 (i32.eqz (local.get $sum))))
            (local.get $sum)))"#;
    let (engine, _) = optimizing(Config::new().shared_memory(true));
    let memory = SharedMemory::new(&engine, MemoryType::shared(1, 1)).unwrap();
    let mut store = Store::new(&engine, ());
    let module = Module::new(&engine, text).unwrap();
    let instance = Instance::new(&mut store, &module, &[memory.clone().into()]).unwrap();
    let f = instance.get_typed_func::<(), u32>(&mut store, "f").unwrap();
    // SAFETY: only the guest's compiled code races with this store.
    let raise_flag = || unsafe { memory.data()[0].get().write_volatile(5) };
    assert_eq!(until_done(move || f.call(&mut store, ()).unwrap(), raise_flag), 5);
}

/// The caller's own module has no shared memory, so it must learn of it from its callee.
#[test]
fn a_shared_memory_stays_volatile_when_its_code_is_inlined_elsewhere() {
    let rewrites = |limits: &str| {
        let text = format!(
            r#"(component
            (core module $a (memory (export "m") {limits})
                (func (export "twice") (param $p i32) (result i32)
                    (i32.store (local.get $p) (i32.const 20))
                    (i32.store offset=4 (local.get $p) (i32.const 1))
                    (i32.add (i32.load (local.get $p)) (i32.load (local.get $p)))))
            (core module $b (import "a" "twice" (func $twice (param i32) (result i32)))
                (func (export "f") (param i32) (result i32) (call $twice (local.get 0))))
            (core instance $a (instantiate $a))
            (core instance $b (instantiate $b (with "a" (instance $a))))
            (func (export "f") (param "p" u32) (result u32) (canon lift (core func $b "f"))))"#
        );
        let mut config = Config::new();
        let (engine, recorder) =
            optimizing(config.shared_memory(true).compiler_inlining(Inlining::Yes));
        let mut store = Store::new(&engine, ());
        let component = Component::new(&engine, text).unwrap();
        let instance = Linker::new(&engine).instantiate(&mut store, &component).unwrap();
        let f = instance.get_typed_func::<(u32,), (u32,)>(&mut store, "f").unwrap();
        assert_eq!(f.call(&mut store, (8,)).unwrap(), (40,));
        let stats = recorder.take().stats;
        stats
            .fired()
            .filter(|(rule, _)| matches!(rule, Rule::ForwardStore | Rule::ReuseLoad))
            .map(|(_, count)| count)
            .sum::<u32>()
    };
    assert!(rewrites("1 1") >= 4, "both copies of the function lose both loads");
    assert_eq!(rewrites("1 1 shared"), 0);
}
