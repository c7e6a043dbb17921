//! Default inlining leaves every frame that machine code could show.

use crate::support::{call, declare};
use clif_memopt::{Config, OptimizingModule, Rule};
use cranelift_codegen::ir::TrapCode;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};
use std::cell::RefCell;

/// The runtime's entry, through which both a panic and a collection go.
const RUNTIME: &str = "
function %runtime() {
    fn0 = %walk(i64)
block0:
    v0 = get_frame_pointer.i64
    call fn0(v0)
    return
}";

/// A callee that runs `slow_path` unless its argument is small.
fn checking(slow_path: &str) -> String {
    format!(
        "function %callee(i64) -> i64 {{
            ss0 = explicit_slot 8
            fn0 = %runtime()
        block0(v0: i64):
            v1 = iconst.i64 8
            v2 = icmp ult v0, v1
            brif v2, block1, block2
        block1:
            return v0
        block2 cold:
            {slow_path}
        }}"
    )
}

const PANIC: &str = "
    call fn0()
    return v1";

const COLLECTION: &str = "
    v3 = stack_addr.i64 ss0
    store notrap v0, v3
    call fn0(), stack_map=[i64 @ ss0+0]
    v4 = load.i64 notrap v3
    return v4";

const TRAPS: &str = "
function %callee(i64) -> i64 {
block0(v0: i64):
    trapz v0, user7
    return v0
}";

const CALLER: &str = "
function %caller(i64, i64) -> i64 {
    fn0 = %callee(i64) -> i64
block0(v0: i64, v1: i64):
    v2 = call fn0(v0)
    v3 = iadd v2, v1
    return v3
}";

thread_local! {
    static RETURN_ADDRESSES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// A frame's record holds the previous frame pointer and the return address, on both targets.
extern "C" fn walk(runtime: &[usize; 2]) {
    // SAFETY: the runtime's caller is compiled with frame pointers too.
    let above = unsafe { &*(runtime[0] as *const [usize; 2]) };
    RETURN_ADDRESSES.set(vec![runtime[1], above[1]]);
}

#[derive(Debug, PartialEq)]
struct Seen {
    /// Ours among the two frames above the runtime, innermost first.
    frames: Vec<&'static str>,
    /// The functions whose code can raise the callee's trap.
    trapping: Vec<&'static str>,
}

/// Takes the callee's slow path. Also says how many fast paths were inlined.
fn observe(callee: &str, config: Config) -> (Seen, u32) {
    let flags = [("opt_level", "speed"), ("preserve_frame_pointers", "true")];
    let mut builder = JITBuilder::with_flags(&flags, default_libcall_names()).unwrap();
    builder.symbol("walk", walk as *const u8);
    let mut module = OptimizingModule::with_config(JITModule::new(builder), config);
    let defined =
        [("runtime", RUNTIME), ("callee", callee), ("caller", CALLER)].map(|(name, text)| {
            let (id, mut context) = declare(&mut module, Linkage::Export, text);
            module.define_function(id, &mut context).unwrap();
            let code = context.compiled_code().unwrap();
            let traps = code.buffer.traps().iter().any(|it| it.code == TrapCode::unwrap_user(7));
            (name, id, code.code_buffer().len(), traps)
        });
    call(&mut module, "caller", 100, 0);
    let name_of = |address: &usize| {
        let holds =
            |id, size| address.wrapping_sub(module.get_finalized_function(id) as usize) < size;
        defined.iter().find(|it| holds(it.1, it.2)).map(|it| it.0)
    };
    let frames = RETURN_ADDRESSES.take().iter().filter_map(name_of).collect();
    let trapping = defined.iter().filter(|it| it.3).map(|it| it.0).collect();
    (Seen { frames, trapping }, module.stats().count(Rule::InlineFastPath))
}

fn assert_same_as_stock(callee: &str, expected: Seen) {
    let (stock, _) = observe(callee, Config::default().passes([]).inlining(false));
    assert_eq!(stock, expected);
    assert_eq!(observe(callee, Config::default()), (expected, 1));
    assert_ne!(observe(callee, Config::default().inlining(true)).0, stock);
}

#[test]
fn a_panic_shows_the_same_frames() {
    assert_same_as_stock(
        &checking(PANIC),
        Seen { frames: vec!["callee", "caller"], trapping: vec![] },
    );
}

#[test]
fn a_collection_shows_the_same_frames() {
    assert_same_as_stock(
        &checking(COLLECTION),
        Seen { frames: vec!["callee", "caller"], trapping: vec![] },
    );
}

#[test]
fn a_trap_is_raised_in_the_same_frame() {
    assert_same_as_stock(TRAPS, Seen { frames: vec![], trapping: vec!["callee"] });
}
