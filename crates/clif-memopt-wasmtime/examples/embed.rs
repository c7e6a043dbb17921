//! Embeds Wasmtime with clif-memopt on, next to a stock engine.

use wasmtime::{Config, Engine, Instance, Module, Store};

/// Clears a record, sets one field and reads two, as a simple compiler would.
const MODULE: &str = r#"(module (memory 1)
    (func (export "area") (param $record i32) (param $width i32) (result i32)
        (memory.fill (local.get $record) (i32.const 0) (i32.const 32))
        (i32.store offset=0 (local.get $record) (local.get $width))
        (i32.store offset=4 (local.get $record) (i32.const 7))
        (i32.mul (i32.load offset=0 (local.get $record)) (i32.load offset=4 (local.get $record)))))"#;

fn area(config: &Config) -> wasmtime::Result<i32> {
    let engine = Engine::new(config)?;
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::new(&engine, MODULE)?, &[])?;
    instance.get_typed_func(&mut store, "area")?.call(&mut store, (64, 6))
}

fn main() -> wasmtime::Result<()> {
    let mut config = Config::new();
    let stock = area(&config)?;

    clif_memopt_wasmtime::enable(&mut config);
    let optimized = area(&config)?;

    assert_eq!((stock, optimized), (42, 42));
    println!("both engines give {optimized}");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
