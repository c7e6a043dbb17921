//! Source locations and value labels.

use crate::support::{instructions, optimize, optimize_batch, parse, parse_all, x64};
use clif_memopt::{Config, Optimizer, RemarkKind, Rule};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{
    Function, Opcode, RelSourceLoc, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};

fn locations(func: &Function, opcode: Opcode) -> Vec<u32> {
    instructions(func, opcode).into_iter().map(|it| func.srcloc(it).bits()).collect()
}

fn label(func: &mut Function, value: u32, label: u32) {
    let start = ValueLabelStart { from: RelSourceLoc::new(0), label: ValueLabel::from_u32(label) };
    let labels = func.dfg.values_labels.get_or_insert_default();
    labels.insert(Value::from_u32(value), ValueLabelAssignments::Starts(vec![start]));
}

/// The labels of the value that the first `opcode` defines.
fn labels_of(func: &Function, opcode: Opcode) -> Vec<u32> {
    let value = func.dfg.first_result(instructions(func, opcode)[0]);
    match func.dfg.values_labels.as_ref().unwrap().get(&value) {
        Some(ValueLabelAssignments::Starts(all)) => {
            all.iter().map(|it| it.label.as_u32()).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn an_expanded_copy_has_the_calls_location() {
    let text = "function %f(i64, i64) {
            fn0 = %Memcpy(i64, i64, i64) -> i64
        block0(v0: i64, v1: i64):
        @0010 v2 = iconst.i64 24
        @0020 v3 = call fn0(v0, v1, v2)
        @0030 return
        }";
    let (func, stats) = optimize(text, Config::default().remarks(true));
    assert_eq!(locations(&func, Opcode::Load), [0x20; 2]);
    assert_eq!(locations(&func, Opcode::Store), [0x20; 2]);
    let remark = &stats.remarks()[0];
    assert_eq!(remark.kind, RemarkKind::Applied(Rule::ExpandCopy));
    assert_eq!(remark.srcloc.bits(), 0x20);
}

const CALL_OF_DIVISION: &str = "
    function %caller(i64, i64) -> i64 {
        fn0 = %divide(i64, i64) -> i64
    block0(v0: i64, v1: i64):
    @0100 v2 = iadd v0, v1
    @0110 v3 = call fn0(v2, v1)
    @0120 return v3
    }
    function %divide(i64, i64) -> i64 {
    block0(v0: i64, v1: i64):
          v2 = imul v0, v0
    @0040 v3 = udiv v2, v1
    @0050 return v3
    }";

#[test]
fn inlined_code_has_its_own_location_only_if_they_are_module_wide() {
    for (is_module_wide, division) in [(true, 0x40), (false, 0x110)] {
        let mut functions = parse_all(CALL_OF_DIVISION);
        let config = Config::default().inlining(true).module_wide_source_locations(is_module_wide);
        optimize_batch(&mut functions, config);
        let found =
            [Opcode::Iadd, Opcode::Imul, Opcode::Udiv].map(|it| locations(&functions[0], it));
        assert_eq!(found, [[0x100], [0x110], [division]]);
    }
}

#[test]
fn inlining_keeps_the_callers_labels_and_drops_the_callees() {
    let mut functions = parse_all(CALL_OF_DIVISION);
    label(&mut functions[0], 3, 1);
    label(&mut functions[1], 2, 2);
    optimize_batch(&mut functions, Config::default().inlining(true));
    assert_eq!(labels_of(&functions[0], Opcode::Udiv), [1]);
    assert_eq!(labels_of(&functions[0], Opcode::Imul), []);
}

#[test]
fn a_removed_load_leaves_its_label_to_the_stored_value() {
    let mut func = parse(
        "function %f(i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i64):
        @0010 v1 = imul v0, v0
        @0020 v2 = stack_addr.i64 ss0
        @0030 store v1, v2
        @0040 v3 = load.i64 v2
        @0050 v4 = iadd v3, v0
        @0060 return v4
        }",
    );
    label(&mut func, 1, 1);
    label(&mut func, 3, 2);
    Optimizer::default().run(&mut func, &*x64()).unwrap();
    assert_eq!(labels_of(&func, Opcode::Imul), [1, 2]);
    let mut context = Context::for_function(func);
    let code = context.compile(&*x64(), &mut Default::default()).unwrap();
    assert!(code.value_labels_ranges.contains_key(&ValueLabel::from_u32(2)));
}
