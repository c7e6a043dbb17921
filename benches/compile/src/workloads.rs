//! The built-in inputs: tiny, ordinary and huge functions, from the worked JIT's frontend.

use crate::names;
use anyhow::Result;
use bench_jit::{Program, benchmark_programs, lower};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::default_libcall_names;

/// A name, and what makes the CLIF.
pub(crate) type Workload = (&'static str, fn() -> Result<String>);

pub(crate) const ALL: [Workload; 4] =
    [("no-memory", no_memory), ("tiny", tiny), ("ordinary", ordinary), ("huge", huge)];

const TINY_FUNCTIONS: usize = 2000;

fn many(preamble: &str, body: &str) -> Result<String> {
    let function = |n| {
        format!(
            "function %f{n}(i64, i64) -> i64 system_v {{{preamble}\nblock0(v0: i64, v1: i64):\n{body}\n}}\n"
        )
    };
    Ok((0..TINY_FUNCTIONS).map(function).collect())
}

/// Functions of ten instructions that give the library nothing to do.
fn no_memory() -> Result<String> {
    many(
        "",
        "v2 = imul v0, v1
         v3 = iconst.i64 29
         v4 = ushr v2, v3
         v5 = bxor v2, v4
         v6 = iadd v5, v0
         v7 = rotl v6, v1
         v8 = icmp ult v7, v2
         v9 = select v8, v7, v5
         v10 = isub v9, v1
         return v10",
    )
}

/// Functions of ten instructions, with a slot and a field.
fn tiny() -> Result<String> {
    many(
        "ss0 = explicit_slot 16",
        "v2 = stack_addr.i64 ss0
         store notrap v1, v2
         v3 = load.i64 v0+8
         store notrap v3, v2+8
         v4 = load.i64 notrap v2
         v5 = load.i64 notrap v2+8
         v6 = iadd v4, v5
         store v6, v0+8
         v7 = load.i64 v0+8
         return v7",
    )
}

/// The JIT's benchmark programs, several times over so that warming up counts for little.
fn ordinary() -> Result<String> {
    let mut clif = String::new();
    for (name, path) in benchmark_programs()? {
        let program = Program::read(&path)?;
        for copy in 0..5 {
            clif += &clif_of(&program, &format!("{name}{copy}"))?;
        }
    }
    Ok(clif)
}

/// One function of about 50,000 instructions.
fn huge() -> Result<String> {
    let statements = (0..400).map(|n| {
        format!(
            "let old = table.rows[{n} % 64];
             for i in 0..n {{
                 here = Pair {{ a: here.b + i, b: here.a ^ old.b }};
                 if here.a % {n} == 1 {{ table.rows[here.b % 64] = swapped(here); }}
             }}
             if old.a < here.a {{ table.total += old.b; }} else {{ here.b += table.total; }}\n",
            n = n + 2
        )
    });
    let source = format!(
        "struct Pair {{ a: usize, b: usize }}
         struct Table {{ total: usize, rows: [Pair; 64] }}
         fn swapped(pair: Pair) -> Pair {{ Pair {{ a: pair.b, b: pair.a }} }}
         fn run(n: usize) -> usize {{
             let mut here = Pair {{ a: n, b: 1 }};
             let mut table = new(Table {{ total: 0, rows: [here; 64] }});
             {}
             table.total
         }}",
        statements.collect::<String>()
    );
    clif_of(&Program::parse(&source)?, "huge")
}

fn clif_of(program: &Program, prefix: &str) -> Result<String> {
    let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
    let mut clif = String::new();
    for (_, mut context) in lower(program, &mut module)? {
        names::to_text(&mut context.func, prefix);
        clif += &context.func.to_string();
    }
    Ok(clif)
}
