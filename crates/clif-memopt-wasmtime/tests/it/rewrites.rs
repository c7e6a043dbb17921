//! Each of our own rewrites, where it applies and where it must not.

use crate::support::{Guest, compare, explicit_checks, optimizing};
use clif_memopt_wasmtime::Totals;
use clif_memopt_wasmtime::clif_memopt::Rule;
use wasmtime::Config;

const MEMORY: &str = r#"(memory (export "m") 1) (data (i32.const 256) "a small piece of text")"#;

/// `f` runs `body`, in which `P` and `Q` are its parameters, and returns the sum of its loads.
fn module(memories: &str, body: &str) -> String {
    let body = body.replace('P', "(local.get $p)").replace('Q', "(local.get $q)");
    format!(
        r#"(module {memories} (global $g (mut i32) (i32.const 0))
            (func (export "f") (param $p i32) (param $q i32) (result i32) (local $sum i32)
                {body} (local.get $sum)))"#
    )
}

fn load(offset: u32, index: &str) -> String {
    format!("(local.set $sum (i32.add (local.get $sum) (i32.load offset={offset} {index})))")
}

fn store(offset: u32, index: &str) -> String {
    format!("(i32.store offset={offset} {index} Q)")
}

fn with_guard_pages(body: &[String]) -> Totals {
    compare(&Config::new(), &module(MEMORY, &body.concat()))
}

fn shared_checks(body: &[String]) -> u64 {
    compare(&explicit_checks(), &module(MEMORY, &body.concat())).shared_checks
}

#[test]
fn a_fill_is_inlined_up_to_128_bytes() {
    for config in [Config::new(), explicit_checks()] {
        for (length, inlined) in [(0, 1), (1, 1), (15, 1), (31, 1), (128, 1), (129, 0)] {
            for byte in ["Q", "(i32.const 0x1a5)"] {
                let fill = module(MEMORY, &format!("(memory.fill P {byte} (i32.const {length}))"));
                assert_eq!(compare(&config, &fill).inlined_bulk_operations, inlined, "{fill}");
            }
        }
        let variable = module(MEMORY, "(memory.fill P Q (i32.and Q (i32.const 7)))");
        assert_eq!(compare(&config, &variable).inlined_bulk_operations, 0);
    }
}

#[test]
fn an_inlined_fill_is_seen_by_loads_of_its_own_memory() {
    let memories = r#"(memory (export "m") 1) (memory $private 1)"#;
    let body = "(i32.store $private P (i32.const 7)) (memory.fill $private P Q (i32.const 4))
                (local.set $sum (i32.load $private P))";
    assert_eq!(compare(&Config::new(), &module(memories, body)).inlined_bulk_operations, 1);
}

#[test]
fn a_copy_whose_length_is_known_late_is_inlined_and_may_overlap() {
    let body = "(local.set $sum (i32.const 23)) (memory.fill P Q (i32.and Q (i32.const 3)))
                (loop (memory.copy (i32.add P (i32.const 1)) P (local.get $sum)))";
    assert_eq!(compare(&Config::new(), &module(MEMORY, body)).inlined_bulk_operations, 1);
}

#[test]
fn a_builtin_stays_in_a_function_that_has_no_other_access_to_its_target() {
    let text = r#"(module
        (table $numbers 2 i31ref) (elem (table $numbers) (i32.const 0) i31ref (ref.i31 (i32.const 7)))
        (func $copy (param i32) (table.copy $numbers $numbers (i32.const 1) (i32.const 0) (local.get 0)))
        (func (export "f") (param i32 i32) (result i32)
            (call $copy (local.get 0)) (i31.get_u (table.get $numbers (i32.const 1)))))"#;
    let (engine, _) = optimizing(Config::new().wasm_gc(true).wasm_function_references(true));
    assert_eq!(Guest::new(&engine, text).call(1, 0), Ok(7));
}

#[test]
fn an_access_proves_the_bytes_below_its_end_and_no_others() {
    let proved = |body: &[String]| with_guard_pages(body).accesses_in_bounds;
    assert_eq!(proved(&[load(8, "P"), store(4, "P"), store(8, "P")]), 2);
    assert_eq!(proved(&[load(8, "P"), store(9, "P")]), 0);
    assert_eq!(proved(&[store(0, "P"), store(4, "P"), store(8, "P")]), 0);
    assert_eq!(proved(&[load(8, "Q"), store(0, "P")]), 0);
    let sometimes = format!("(if (i32.and Q (i32.const 1)) (then {}))", load(8, "P"));
    assert_eq!(proved(&[sometimes, store(0, "P")]), 0);
    assert_eq!(proved(&[store(0, "(i32.const 65532)")]), 1);
    assert_eq!(proved(&[store(0, "(i32.const 65533)")]), 0);
}

#[test]
fn a_sum_is_looked_through_only_if_it_cannot_wrap() {
    let (sum, proved) = ("(i32.add P (i32.const 8))", |totals: Totals| totals.accesses_in_bounds);
    assert_eq!(proved(with_guard_pages(&[load(12, "P"), store(4, sum)])), 1);
    assert_eq!(proved(with_guard_pages(&[load(4, sum), store(0, "P")])), 0);
}

#[test]
fn a_large_function_gets_the_library_only_if_it_is_wasteful() {
    let skipped = |last_offset: u32| {
        let step = |at: u32| [store(8 * at, "P"), load(8 * at + last_offset, "P")];
        with_guard_pages(&(0..16).flat_map(step).collect::<Vec<_>>()).skipped_functions
    };
    assert_eq!((skipped(0), skipped(4)), (0, 1));
}

#[test]
fn memories_that_share_a_region_prove_nothing_about_each_other() {
    let memories = r#"(memory $big (export "big") 2) (memory $small (export "small") 1)"#;
    let body = "(drop (i32.load $big offset=8 P)) (i32.store $small P Q)";
    let totals = compare(&explicit_checks(), &module(memories, body));
    assert_eq!((totals.accesses_in_bounds, totals.shared_checks), (0, 0));
}

#[test]
fn a_check_serves_the_later_accesses_that_it_covers() {
    assert_eq!(shared_checks(&[store(20, "P"), store(0, "P"), load(8, "P")]), 2);
    assert_eq!(shared_checks(&[load(20, "P"), load(0, "(i32.add P (i32.const 8))")]), 1);
    assert_eq!(shared_checks(&[load(20, "P"), load(0, "Q")]), 0);
}

#[test]
fn a_check_grows_stricter_only_across_loads_and_arithmetic() {
    let between = |what: &str| shared_checks(&[load(0, "P"), what.into(), load(8, "P")]);
    assert_eq!(between(&load(0, "Q")), 1);
    assert_eq!(between(&store(0, "Q")), 0);
    assert_eq!(between("(global.set $g Q)"), 0);
    assert_eq!(between("(local.set $sum (i32.div_u Q (i32.and Q (i32.const 1))))"), 0);
    assert_eq!(between("(br_if 0 Q (i32.and Q (i32.const 1))) drop"), 0);
}

/// Wasmtime aborts the process if a failed guard faults more than 32 bytes from null.
#[test]
fn a_leader_at_a_large_offset_still_traps() {
    for offset in [32, 33, 100, 2040, 2100, 5000] {
        assert_eq!(shared_checks(&[load(offset, "P"), load(0, "P"), load(offset + 8, "P")]), 2);
    }
}

#[test]
fn a_checked_address_does_not_outlive_a_move_of_its_memory() {
    let grow = "(drop (memory.grow (i32.const 1)))";
    let body = [store(8, "P"), grow.into(), store(0, "P"), load(8, "P"), load(4, "P")].concat();
    let (engine, recorder) = optimizing(&explicit_checks());
    assert_eq!(Guest::new(&engine, &module(MEMORY, &body)).call(16, 42), Ok(42));
    // The extent outlives the call, so the three accesses after it share one check.
    assert_eq!(recorder.take().shared_checks, 2);
}

#[test]
fn base_and_length_leave_a_loop_unless_it_calls() {
    let loads_after_entry = |call: &str| {
        // Large and tidy enough to be kept from the library.
        let stores: String = (0..24).map(|at| store(4 * at, "Q")).collect();
        let again = "(br_if 0 (i32.and (local.tee $q (i32.add Q (i32.const 1))) (i32.const 3)))";
        let text = module(MEMORY, &format!("(loop {} {stores} {call} {again})", load(0, "P")));
        let (mut config, folder) = (explicit_checks(), tempfile::tempdir().unwrap());
        assert_eq!(compare(&config, &text).skipped_functions, 1);

        Guest::new(&optimizing(config.emit_clif(folder.path())).0, &text);
        let clif =
            std::fs::read_to_string(folder.path().join("wasm[0]--function[0].clif")).unwrap();
        let (_, after_entry) = clif.split_once("jump").unwrap();
        after_entry.matches("load.i64").count()
    };
    assert_eq!(loads_after_entry(""), 0);
    assert_eq!(loads_after_entry("(drop (memory.grow (i32.eqz P)))"), 2);
}

#[test]
fn checks_are_shared_in_every_shape() {
    let body = [load(4, "P"), load(40, "P"), store(0, "P")].concat();
    let (mut small_guard, mut fixed) = (explicit_checks(), explicit_checks());
    small_guard.memory_guard_size(1 << 16);
    fixed.memory_reservation(1 << 16).memory_may_move(false);
    for config in [small_guard, fixed] {
        assert_eq!(compare(&config, &module(MEMORY, &body)).shared_checks, 2);
    }
    let wide = body.replace('P', "(local.get $w)");
    let wide = format!("(local $w i64) (local.set $w (i64.extend_i32_s P)) {wide}");
    assert_eq!(
        compare(&Config::new(), &module(r#"(memory (export "m") i64 1)"#, &wide)).shared_checks,
        2
    );
}

#[test]
fn an_index_that_its_load_extends_passes_the_audit() {
    let extended = |config: &Config, body: &str| {
        compare(config, &module(MEMORY, body)).stats.count(Rule::ExtendInLoad)
    };
    for index in ["(global.get $g)", "(i32.load8_u P)", "(i32.load16_u P)"] {
        assert!(extended(&Config::new(), &store(4, index)) > 0, "{index}");
    }
    // The check of a fill adds its length to the index.
    let fill = "(memory.fill (i32.load8_u P) Q (i32.const 5))";
    assert!(extended(&explicit_checks(), fill) > 0);
}
