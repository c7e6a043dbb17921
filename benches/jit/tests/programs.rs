//! The benchmark programs are also Rust, so rustc says what each must return.

use bench_jit::{Jit, Optimization, Program, benchmark_programs, live_objects};
use clap::ValueEnum;

/// The language's built-ins, in Rust. Objects are never freed.
mod built_ins {
    use std::ops::{Deref, DerefMut};

    pub(crate) struct Ref<T>(*mut T);

    impl<T> Copy for Ref<T> {}

    impl<T> Clone for Ref<T> {
        fn clone(&self) -> Self {
            *self
        }
    }

    impl<T> Deref for Ref<T> {
        type Target = T;

        fn deref(&self) -> &T {
            // SAFETY: the language has no borrows, so each of these lasts for one access.
            unsafe { self.0.as_ref().unwrap() }
        }
    }

    impl<T> DerefMut for Ref<T> {
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: as for `deref`.
            unsafe { self.0.as_mut().unwrap() }
        }
    }

    pub(crate) fn new<T>(value: T) -> Ref<T> {
        Ref(Box::into_raw(Box::new(value)))
    }

    pub(crate) fn null<T>() -> Ref<T> {
        Ref(std::ptr::null_mut())
    }

    pub(crate) fn is_null<T>(reference: Ref<T>) -> bool {
        reference.0.is_null()
    }

    pub(crate) fn sqrt(square: f64) -> f64 {
        square.sqrt()
    }
}

fn check(source: &str, expected: usize) {
    let program = Program::parse(source).unwrap();
    for opt_level in ["none", "speed"] {
        for &optimization in Optimization::value_variants() {
            let result = Jit::compile(&program, opt_level, optimization).unwrap().run(1);
            assert_eq!((result, live_objects()), (expected, 0), "{optimization:?} at {opt_level}");
        }
    }
}

macro_rules! agree_with_rustc {
    ($($name:ident)*) => {
        $(
            #[allow(unused_imports, clippy::needless_range_loop, clippy::manual_swap, reason = "it is not only Rust")]
            mod $name {
                use crate::built_ins::*;
                include!(concat!("../programs/", stringify!($name), ".rs"));

                #[test]
                fn agrees_with_rustc() {
                    crate::check(include_str!(concat!("../programs/", stringify!($name), ".rs")), run(1));
                }
            }
        )*

        #[test]
        fn every_program_is_tested() {
            let names: Vec<_> = benchmark_programs().unwrap().into_iter().map(|it| it.0).collect();
            assert_eq!(names, [$(stringify!($name)),*]);
        }
    };
}

agree_with_rustc!(hashmap heapsort interpreter life mandelbrot matrix nbody particles raytrace trees);

#[test]
fn references_inside_values_are_counted_on_every_way_out() {
    let source = "
        struct Cell { value: usize, next: Ref<Cell> }
        struct Both { cells: [Ref<Cell>; 2] }
        fn cell(value: usize, next: Ref<Cell>) -> Ref<Cell> { new(Cell { value, next }) }
        fn swapped(both: Both) -> Both { Both { cells: [both.cells[1], both.cells[0]] } }
        fn run(one: usize) -> usize {
            let mut list: Ref<Cell> = null();
            for value in 0..200000 { list = cell(value, list); }
            let mut both = Both { cells: [cell(one, null()); 2] };
            both.cells[1] = list.next;
            cell(0, list);
            while true {
                let other = swapped(both);
                both = other;
                if one == 1 { break; }
            }
            for _ in 0..2 {
                let held = both;
                if one == 1 { return held.cells[0].value + swapped(held).cells[0].value; }
            }
            0
        }";
    check(source, 199_998 + 1);
}

#[test]
fn faulty_programs_are_refused_with_a_position() {
    for (body, message) in [
        ("n + 1.0", "line 2, column 3: `usize` and `f64` have no such operator"),
        ("m", "line 2, column 1: unknown variable"),
        ("n[0]", "line 2, column 1: `usize` is not an array"),
        ("run(true)", "line 2, column 5: expected `usize`, found `bool`"),
        ("[0; 1000000][0]", "line 2, column 5: the array is too large"),
        ("break; 0", "line 2, column 1: `break` stands alone, inside a loop"),
        ("let = 1; 0", "line 2, column 5: expected one of"),
    ] {
        let program = Program::parse(&format!("fn run(n: usize) -> usize {{\n{body} }}"));
        let jit = program.and_then(|it| Jit::compile(&it, "none", Optimization::Stock));
        let error = jit.err().unwrap().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
