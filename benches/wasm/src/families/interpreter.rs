//! A stack machine whose state is a record behind a pointer, and a random program for it.

use super::write_main;
use crate::emit::{Body, DATA, Expr, Field, Module, Place, call, var};
use fastrand::Rng;

const PC: Field = (0, 4);
const SP: Field = (4, 4);
const COUNTER: Field = (8, 4);
const STEPS: Field = (12, 4);
const VARIABLES: u32 = 16;

const MACHINE: u32 = DATA;
const STACK: u32 = DATA + 256;
const CODE: u32 = DATA + 1024;

/// The opcodes from `ARITHMETIC` on pop two values and push one.
const CONSTANT: u8 = 0;
const LOAD: u8 = 1;
const STORE: u8 = 2;
const DUPLICATE: u8 = 3;
const LOOP: u8 = 4;
const ARITHMETIC: u8 = 5;

pub(super) fn write(module: &mut Module, rng: &mut Rng, scale: u32) {
    let opcodes = ARITHMETIC + 4 * scale as u8;
    module.data(CODE, program(rng, opcodes, 20 * scale));
    module.function("run", &["vm"], |body| {
        body.push("(block $halt (loop $dispatch");
        body.store(&state(STEPS), state(STEPS).get() + 1);
        fetch(body, "opcode");
        let labels: Vec<_> = (0..opcodes).map(|opcode| format!("$op{opcode}")).collect();
        labels.iter().rev().for_each(|label| body.push(format_args!("(block {label}")));
        body.push(format_args!("(br_table {} $halt {})", labels.join(" "), var("opcode")));
        for opcode in 0..opcodes {
            body.push(")");
            handler(body, rng, opcode);
            body.push("(br $dispatch)");
        }
        body.push("))");
        body.accumulate(state(STEPS).get());
        (0..VARIABLES).for_each(|index| body.accumulate(variable(index.into()).get()));
    });
    write_main(module, 16 / scale, |body| {
        body.bind("vm", MACHINE);
        body.store(&state(PC), CODE);
        body.store(&state(SP), STACK);
        body.store(&state(COUNTER), 64);
        body.accumulate(call("run", [var("vm")]));
    });
}

/// Assignments of expressions to variables, in one loop.
fn program(rng: &mut Rng, opcodes: u8, statements: u32) -> Vec<u8> {
    let mut code = Vec::new();
    let any_variable = |rng: &mut Rng| rng.u8(..VARIABLES as u8);
    for _ in 0..statements {
        code.extend([LOAD, any_variable(rng)]);
        for _ in 0..rng.u8(1..=3) {
            match rng.u8(..6) {
                0 => code.push(DUPLICATE),
                1 | 2 => code.extend([CONSTANT, rng.u8(..)]),
                _ => code.extend([LOAD, any_variable(rng)]),
            }
            code.push(rng.u8(ARITHMETIC..opcodes));
        }
        code.extend([STORE, any_variable(rng)]);
    }
    code.extend([LOOP, u8::MAX]);
    code
}

fn handler(body: &mut Body, rng: &mut Rng, opcode: u8) {
    match opcode {
        CONSTANT => {
            fetch(body, "a");
            push(body, var("a"));
        }
        LOAD => {
            fetch(body, "a");
            push(body, variable(var("a")).get());
        }
        STORE => {
            fetch(body, "a");
            pop(body, "b");
            body.store(&variable(var("a")), var("b"));
        }
        DUPLICATE => {
            pop(body, "a");
            push(body, var("a"));
            push(body, var("a"));
        }
        LOOP => {
            body.store(&state(COUNTER), state(COUNTER).get() - 1);
            body.when(state(COUNTER).get(), |body| body.store(&state(PC), CODE));
        }
        _ => {
            pop(body, "b");
            pop(body, "a");
            push(body, var("a").mix(var("b"), rng));
        }
    }
}

fn state(field: Field) -> Place {
    var("vm").deref(0).field(field)
}

/// `vm->variables[index]`
fn variable(index: Expr) -> Place {
    (var("vm") + index * 4).deref(0).field((16, 4))
}

/// `local = *vm->pc++`
fn fetch(body: &mut Body, local: &str) {
    body.bind(local, state(PC).get().deref(1).get());
    body.store(&state(PC), state(PC).get() + 1);
}

/// `*vm->sp++ = value`
fn push(body: &mut Body, value: Expr) {
    body.store(&state(SP).get().deref(4), value);
    body.store(&state(SP), state(SP).get() + 4);
}

/// `local = *--vm->sp`
fn pop(body: &mut Body, local: &str) {
    body.store(&state(SP), state(SP).get() - 4);
    body.bind(local, state(SP).get().deref(4).get());
}
