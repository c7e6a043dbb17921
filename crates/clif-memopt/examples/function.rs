//! Optimizes one function, and compiles it without a `Module`.

use clif_memopt::{Config, Optimizer};
use cranelift_codegen::Context;
use cranelift_codegen::settings::{self, Configurable};

/// Builds a pair in one slot, copies it to another, and adds its fields.
const SOURCE: &str = "
function %add(i64, i64) -> i64 {
    ss0 = explicit_slot 16
    ss1 = explicit_slot 16
    fn0 = %Memcpy(i64, i64, i64) -> i64
block0(v0: i64, v1: i64):
    v2 = stack_addr.i64 ss0
    store v0, v2
    store v1, v2+8
    v3 = stack_addr.i64 ss1
    v4 = iconst.i64 16
    v5 = call fn0(v3, v2, v4)
    v6 = load.i64 v3
    v7 = load.i64 v3+8
    v8 = iadd v6, v7
    return v8
}";

fn main() -> anyhow::Result<()> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    let host = cranelift_native::builder().map_err(anyhow::Error::msg)?;
    let isa = host.finish(settings::Flags::new(flags))?;
    let mut context = Context::for_function(cranelift_reader::parse_functions(SOURCE)?.remove(0));

    // Keep the optimizer for the next function: it reuses its memory.
    let mut optimizer = Optimizer::new(Config::default());
    let stats = optimizer.run(&mut context.func, &*isa)?;
    let code = context.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;

    // Neither the slots nor the call to `memcpy` are left.
    assert!(code.buffer.relocs().is_empty());
    for (rule, count) in stats.fired() {
        println!("{count} x {}", rule.summary());
    }
    println!("{}", context.func);
    Ok(())
}

#[test]
fn runs() -> anyhow::Result<()> {
    main()
}
