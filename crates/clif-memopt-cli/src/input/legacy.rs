//! What to write in place of CLIF that only an older Cranelift understands.

use super::Source;
use super::limits::words;
use std::fmt::Display;

/// The error for a line that failed to parse, with advice if it uses something that was dropped.
pub(super) fn error(source: &Source, line: usize, cause: impl Display) -> anyhow::Error {
    match advice(source.line(line)) {
        Some(advice) => source.error(line, advice),
        None => source.error(line, cause),
    }
}

fn advice(line: &str) -> Option<String> {
    let code = line.split(';').next()?;
    // Global values still have an `iadd_imm`, and signatures a `vmctx`.
    let is_global_value = code.starts_with("gv");
    let is_access = words(code).any(|word| word.contains("load") || word.contains("store"));
    words(code).find_map(|word| {
        let instead = match word {
            "heap" | "table" | "vmctx" if is_access => format!(
                "declare `region0 = 0 \"{word}\"` above the first block, \
                 and write `region0` in place of this flag"
            ),
            _ if is_global_value => return None,
            _ => with_immediate(word).or_else(|| replacement(word).map(String::from))?,
        };
        Some(format!("`{word}` is from an older Cranelift: {instead}"))
    })
}

/// For the instructions that were a shorthand for two.
fn with_immediate(word: &str) -> Option<String> {
    let constant = "write `v1 = iconst.TYPE N`, then";
    Some(match word.rsplit_once('_')? {
        ("irsub", "imm") => format!("{constant} `v2 = isub v1, v0`"),
        ("icmp", "imm") => format!("{constant} `v2 = icmp COND v0, v1`"),
        (
            plain @ ("iadd" | "imul" | "udiv" | "sdiv" | "urem" | "srem" | "band" | "bor" | "bxor"
            | "rotl" | "rotr" | "ishl" | "ushr" | "sshr"),
            "imm",
        ) => format!("{constant} `v2 = {plain} v0, v1`"),
        (plain @ ("band" | "bor" | "bxor"), "not") => {
            format!("write `v2 = bnot v1`, then `v3 = {plain} v0, v2`")
        }
        _ => return None,
    })
}

fn replacement(word: &str) -> Option<&'static str> {
    Some(match word {
        "stack_load" => "write `v1 = stack_addr.i64 ss0`, then `v2 = load.TYPE notrap v1`",
        "stack_store" => "write `v1 = stack_addr.i64 ss0`, then `store notrap v0, v1`",
        "dynamic_stack_load" => {
            "write `v1 = dynamic_stack_addr.i64 dss0`, then `v2 = load.TYPE notrap v1`"
        }
        "dynamic_stack_store" => {
            "write `v1 = dynamic_stack_addr.i64 dss0`, then `store notrap v0, v1`"
        }
        "global_value" => {
            "write `symbol_value` for a symbol; otherwise compute the value from the `vmctx` \
             parameter with `load` and `iadd`"
        }
        "heap_addr" | "heap_load" | "heap_store" | "table_addr" => {
            "write the bounds check and the address with `icmp`, `trapnz` and `iadd`"
        }
        "brz" | "brnz" | "br_icmp" => "write `brif v0, block_if_nonzero, block_if_zero`",
        "fallthrough" => "write `jump`",
        "fallthrough_return" => "write `return`",
        "jump_table" => "write the table in place, as in `br_table v0, block1, [block2, block3]`",
        "resumable_trap" => "write `trap`",
        "bconst" => "write `iconst.i8 0` or `iconst.i8 1`",
        "bint" => "comparisons give an `i8`, so write `uextend`",
        "b1" | "b8" => "write `i8`",
        "r32" | "r64" => "write `i32` or `i64`, and list the value's slot in a `stack_map`",
        "raw_bitcast" => "write `bitcast`",
        "vselect" => "write `bitselect`",
        "imin" => "write `smin`",
        "imax" => "write `smax`",
        "iadd_cout" => "write `uadd_overflow` or `sadd_overflow`",
        "isub_bout" => "write `usub_overflow` or `ssub_overflow`",
        "x86_blendv" => "write `blendv`",
        "wasmtime_system_v" => "write `system_v`",
        "enable_simd" | "enable_float" | "enable_atomics" | "enable_jump_tables" => {
            "remove the setting, which is now always on"
        }
        _ => return None,
    })
}
