//! Functions that call each other.

use crate::support::{
    ADD, CALLER, SAMPLE, count, loads_and_calls, optimize_batch, parse, parse_all, x64,
};
use clif_memopt::{Config, Definition, Optimizer};
use cranelift_codegen::ir::Opcode;

#[test]
fn callees_go_first_whatever_the_order() {
    let (mut forwards, mut backwards) = ([ADD, CALLER].map(parse), [CALLER, ADD].map(parse));
    optimize_batch(&mut forwards, Config::default().inlining(false));
    optimize_batch(&mut backwards, Config::default().inlining(false));
    assert_eq!(loads_and_calls(&forwards[1]), [0, 1]);
    assert_eq!(forwards[1], backwards[0]);
}

#[test]
fn a_body_that_may_be_replaced_is_not_trusted() {
    let mut functions = [CALLER, ADD].map(parse);
    let mut batch = functions.each_mut().map(Definition::new);
    batch[1].is_final = false;
    Optimizer::new(Config::default().inlining(true)).run_batch(&mut batch, &*x64()).unwrap();
    assert_eq!(loads_and_calls(&functions[0]), [1, 1]);
}

#[test]
fn a_repeated_name_is_not_trusted() {
    let mut functions = [CALLER, ADD, ADD].map(parse);
    optimize_batch(&mut functions, Config::default().inlining(true));
    assert_eq!(loads_and_calls(&functions[0]), [1, 1]);
}

#[test]
fn one_batch_tells_the_next_nothing() {
    let mut optimizer = Optimizer::new(Config::default().inlining(true));
    let (mut first, mut second) = ([CALLER, ADD].map(parse), parse(CALLER));
    optimizer.run_batch(&mut first.each_mut().map(Definition::new), &*x64()).unwrap();
    optimizer.run_batch(&mut [Definition::new(&mut second)], &*x64()).unwrap();
    assert_eq!(count(&first[0], Opcode::Call), 0);
    assert_eq!(loads_and_calls(&second), [1, 1]);
}

#[test]
fn an_error_says_which_function() {
    let mut functions = [ADD, &SAMPLE.replace("-> i64", "-> i32"), CALLER].map(parse);
    let mut batch = functions.each_mut().map(Definition::new);
    assert_eq!(Optimizer::default().run_batch(&mut batch, &*x64()).unwrap_err().index, 1);
}

/// With the `parallel` feature, the callers are optimized side by side.
#[test]
fn the_number_of_threads_changes_nothing() {
    let pair = |index| [ADD, CALLER].concat().replace('%', &format!("%f{index}_"));
    let input = parse_all(&(0..100).map(pair).collect::<String>());
    let [one, two, seven] = [1, 2, 7].map(|threads| {
        let mut functions = input.clone();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| optimize_batch(&mut functions, Config::default().inlining(true)));
        functions
    });
    assert!(one.iter().all(|it| count(it, Opcode::Call) == 0));
    assert!(one == two && one == seven);
}
