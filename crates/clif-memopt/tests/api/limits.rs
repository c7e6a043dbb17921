//! Inputs that reach a limit, and are too large for a file test.

use crate::support::{SAMPLE, count, optimize, optimize_batch, parse, parse_all, x64};
use clif_memopt::facts::{FunctionFacts, Inline};
use clif_memopt::{Config, Facts, Optimizer, RemarkKind, Rule, Skip, Stats};
use cranelift_codegen::ir::{AliasRegionData, MemFlagsData, Opcode};

fn says(stats: &Stats, skip: Skip) -> bool {
    stats.remarks().iter().any(|it| it.kind == RemarkKind::Skipped(skip))
}

#[test]
fn a_full_table_of_flags_is_left_alone() {
    let mut input = parse(SAMPLE);
    for user_id in 0.. {
        let region = AliasRegionData { user_id, description: "".into() };
        let flags =
            MemFlagsData::new().with_alias_region(Some(input.dfg.alias_regions.insert(region)));
        if input.dfg.mem_flags.insert(flags).is_err() {
            break;
        }
    }
    let mut func = input.clone();
    let stats = Optimizer::new(Config::default().remarks(true)).run(&mut func, &*x64()).unwrap();
    assert!(says(&stats, Skip::FlagsTableFull));
    assert!(func == input);
}

/// Each of many fields would need an argument on each of as many edges.
fn early_exits(fields: usize) -> String {
    let mut text = format!(
        "function %f(i64) -> i64 {{
            ss0 = explicit_slot {}
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            jump block2\n",
        8 * fields
    );
    for field in 0..fields {
        let (block, value) = (field + 2, field + 2);
        text += &format!(
            "block{block}:
                v{value} = load.i64 v0+{offset}
                store v{value}, v1+{offset}
                brif v{value}, block1, block{next}\n",
            offset = 8 * field,
            next = block + 1
        );
    }
    text += &format!("block{}:\n jump block1\n block1:\n", fields + 2);
    let mut sum = 0;
    for field in 0..fields {
        let value = fields + 2 + 2 * field;
        text += &format!("v{value} = load.i64 v1+{}\n", 8 * field);
        text += &format!("v{} = iadd v{sum}, v{value}\n", value + 1);
        sum = value + 1;
    }
    text + &format!("return v{sum}\n}}")
}

#[test]
fn past_the_budget_a_function_is_optimized_less() {
    let (small, stats) = optimize(&early_exits(4), Config::default().remarks(true));
    assert!(!stats.over_budget() && !says(&stats, Skip::OverBudget));
    assert_eq!(count(&small, Opcode::Store), 0);

    let (large, stats) = optimize(&early_exits(1500), Config::default().remarks(true));
    assert!(stats.over_budget() && says(&stats, Skip::OverBudget));
    assert!(count(&large, Opcode::Store) > 1400);
}

#[test]
fn inlining_stops_when_the_caller_has_grown_enough() {
    const CALLS: u32 = 200;
    let squares: String = (0..100).map(|it| format!("v{} = imul v{it}, v{it}\n", it + 1)).collect();
    let calls: String = (0..CALLS).map(|it| format!("v{} = call fn0(v{it})\n", it + 1)).collect();
    let mut functions = parse_all(&format!(
        "function %caller(i64) -> i64 {{
            fn0 = %callee(i64) -> i64
        block0(v0: i64):
            {calls} return v{CALLS}
        }}
        function %callee(i64) -> i64 {{
        block0(v0: i64):
            {squares} return v100
        }}"
    ));
    let facts =
        Facts::default().function("callee", FunctionFacts::default().inline(Inline::Always));
    let stats = optimize_batch(&mut functions, Config::default().inlining(true).facts(facts));
    let inlined = stats[0].count(Rule::InlineCall);
    assert!((1..CALLS / 2).contains(&inlined), "{inlined}");
    assert_eq!(count(&functions[0], Opcode::Call), (CALLS - inlined) as usize);
}
