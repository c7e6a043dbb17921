//! What nothing reaches is not compiled, and all else is.

use crate::support::{ADD, CALLER, SAMPLE, call, count, declare, define, jit, parse, x64};
use clif_memopt::{Config, Definition, Emit, Optimizer};
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_module::{DataDescription, Linkage, Module};

const TAKES_ADDRESS: &str = "function %address(i64, i64) -> i64 {
        fn0 = %add(i64) -> i64
    block0(v0: i64, v1: i64):
        v2 = func_addr.i64 fn0
        return v2
    }";

/// Runs a batch, and returns each function with whether it is to be compiled.
fn run<const N: usize>(inlining: bool, inputs: [(&str, Emit); N]) -> ([Function; N], [bool; N]) {
    let mut functions = inputs.map(|it| parse(it.0));
    let mut batch = functions.each_mut().map(Definition::new);
    batch.iter_mut().zip(inputs).for_each(|(it, input)| it.emit = input.1);
    Optimizer::new(Config::default().inlining(inlining)).run_batch(&mut batch, &*x64()).unwrap();
    let emitted = batch.map(|it| it.emit == Emit::Always);
    (functions, emitted)
}

#[test]
fn a_callee_is_dropped_once_all_its_calls_are_inlined() {
    let inputs = [(CALLER, Emit::Always), (ADD, Emit::IfReached)];
    assert_eq!(run(true, inputs).1, [true, false]);
    assert_eq!(run(false, inputs).1, [true, true]);
}

#[test]
fn an_address_keeps_its_function() {
    let by_symbol = "function %f() -> i64 {
            gv0 = symbol %add
        block0:
            v0 = symbol_value.i64 gv0
            return v0
        }";
    for user in [TAKES_ADDRESS, by_symbol] {
        assert_eq!(run(true, [(user, Emit::Always), (ADD, Emit::IfReached)]).1, [true, true]);
    }
}

#[test]
fn what_was_never_reachable_is_not_optimized() {
    let recursive = CALLER.replace("%caller(i64, i64)", "%add(i64, i64)");
    let (functions, emitted) =
        run(true, [(SAMPLE, Emit::IfReached), (&recursive, Emit::IfReached)]);
    assert_eq!(emitted, [false, false]);
    assert!(functions[0] == parse(SAMPLE));
}

#[test]
fn a_body_from_elsewhere_brings_its_references_only_where_it_is_inlined() {
    let user = "function %user(i64) -> i64 {
            fn0 = %address(i64, i64) -> i64
        block0(v0: i64):
            v1 = call fn0(v0, v0)
            return v1
        }";
    let inputs = [(user, Emit::Always), (TAKES_ADDRESS, Emit::Never), (ADD, Emit::IfReached)];
    assert_eq!(run(true, inputs).1, [true, false, true]);
    assert_eq!(run(false, inputs).1, [true, false, false]);
}

#[test]
fn a_body_from_elsewhere_is_summarized_with_its_idle_stores() {
    // The copy that runs may make the store, so it must not be passed the caller's original.
    let writes_back = ADD.replace("    return v3", "    store v1, v0\n    return v3");
    let (functions, _) = run(false, [(CALLER, Emit::Always), (&writes_back, Emit::Never)]);
    assert_eq!(count(&functions[0], Opcode::Load), 1);
}

#[test]
fn a_module_drops_only_local_functions_that_nothing_can_need() {
    for reason in ["none", "linkage", "keep", "data", "earlier function"] {
        let mut module = jit(Config::default().inlining(true), &[]);
        let linkage = if reason == "linkage" { Linkage::Hidden } else { Linkage::Local };
        let (add, mut callee) = declare(&mut module, linkage, ADD);
        let (caller, mut context) = declare(&mut module, Linkage::Export, CALLER);
        match reason {
            "keep" => module.keep(add),
            "data" => define_pointer(&mut module, add).unwrap(),
            "earlier function" => drop(define(&mut module, TAKES_ADDRESS)),
            _ => {}
        }
        module.define_reachable(&mut [(caller, &mut context), (add, &mut callee)]).unwrap();
        assert_eq!(callee.compiled_code().is_none(), reason == "none", "{reason}");
        assert_eq!(module.stats().dropped_functions(), u32::from(reason == "none"));
        assert_eq!(call(&mut module, "caller", 10, 1), 21);
    }
}

#[test]
fn a_libcalls_namesake_is_not_dropped() {
    let mut module = jit(Config::default(), &[]);
    let (id, mut context) = declare(&mut module, Linkage::Local, &ADD.replace("%add", "%floor"));
    module.define_reachable(&mut [(id, &mut context)]).unwrap();
    assert!(context.compiled_code().is_some());
}

#[test]
fn nothing_may_refer_to_a_dropped_function() {
    let mut module = jit(Config::default(), &[]);
    let (add, mut callee) = declare(&mut module, Linkage::Local, ADD);
    module.define_reachable(&mut [(add, &mut callee)]).unwrap();
    let (caller, mut context) = declare(&mut module, Linkage::Export, CALLER);
    let errors = [
        module.define_function(caller, &mut context).unwrap_err().to_string(),
        module
            .declare_function("add", Linkage::Export, &callee.func.signature)
            .unwrap_err()
            .to_string(),
        define_pointer(&mut module, add).unwrap_err(),
    ];
    assert!(errors.iter().all(|it| it.contains("`add` was dropped")), "{errors:?}");
}

fn define_pointer(module: &mut impl Module, to: cranelift_module::FuncId) -> Result<(), String> {
    let mut data = DataDescription::new();
    data.define(Box::new([0; 8]));
    data.set_align(8);
    let function = module.declare_func_in_data(to, &mut data);
    data.write_function_addr(0, function);
    let id = module.declare_anonymous_data(false, false).unwrap();
    module.define_data(id, &data).map_err(|error| error.to_string())
}
