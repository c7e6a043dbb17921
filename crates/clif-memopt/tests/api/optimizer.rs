//! One function at a time.

use crate::support::{
    ADD, CALLER, SAMPLE, count, instructions, isa_for, loads_and_calls, optimize, parse, x64,
};
use clif_memopt::facts::{Access, Extent, FunctionFacts, Role};
use clif_memopt::{Config, Facts, Obstacle, Optimizer, Pass, RemarkKind, Rule, Skip, Stats};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::{Opcode, StackSlot, UserExternalName};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

fn kinds(stats: &Stats) -> Vec<RemarkKind> {
    stats.remarks().iter().map(|it| it.kind.clone()).collect()
}

#[test]
fn an_optimizer_moves_between_threads() {
    let mut optimizer = Optimizer::default();
    optimizer.run(&mut parse(CALLER), &*x64()).unwrap();
    let elsewhere = std::thread::spawn(move || {
        let mut func = parse(SAMPLE);
        optimizer.run(&mut func, &*x64()).unwrap();
        func
    });
    assert_eq!(elsewhere.join().unwrap(), optimize(SAMPLE, Config::default()).0);
}

#[test]
fn a_reused_optimizer_gives_what_a_new_one_does() {
    let mut optimizer = Optimizer::default();
    for text in [SAMPLE, ADD, CALLER, SAMPLE, CALLER] {
        let mut func = parse(text);
        optimizer.run(&mut func, &*x64()).unwrap();
        assert_eq!(func, optimize(text, Config::default()).0);
    }
}

#[test]
fn a_second_run_finds_nothing() {
    let (mut func, first) = optimize(SAMPLE, Config::default());
    assert_eq!([Opcode::Load, Opcode::Store].map(|it| count(&func, it)), [0, 1]);
    assert_eq!(first.count(Rule::PromoteSlot), 1);
    assert_eq!(Optimizer::default().run(&mut func, &*x64()).unwrap().rewrites(), 0);
}

#[test]
fn invalid_input_gets_the_verifiers_error() {
    let input = parse(&SAMPLE.replace("-> i64", "-> i32"));
    let mut func = input.clone();
    let Err(CodegenError::Verifier(errors)) = Optimizer::default().run(&mut func, &*x64()) else {
        panic!("the function was accepted");
    };
    assert_eq!(Err(errors), cranelift_codegen::verify_function(&input, &*x64()));
    assert_eq!(func, input);
}

#[test]
fn facts_that_do_not_fit_are_named() {
    let any = FunctionFacts::default;
    for (name, facts, cause) in [
        ("add", any().borrows(1, Access::Read, Extent::Unknown), "a parameter that it lacks"),
        ("add", any().borrows(0, Access::Read, Extent::Param(3)), "an extent"),
        ("add", any().returns_param(2), "its first result"),
        ("add", FunctionFacts::with_role(Role::Free), "its role"),
        ("caller", any().no_alias(2), "a parameter that it lacks"),
        ("caller", any().volatile_slot(StackSlot::from_u32(1)), "a stack slot"),
    ] {
        let config = Config::default().facts(Facts::default().function(name, facts));
        let mut func = parse(CALLER);
        let error = Optimizer::new(config).run(&mut func, &*x64()).unwrap_err().to_string();
        assert!(error.contains(&format!("%{name}")) && error.contains(cause), "{error}");
        assert_eq!(func, parse(CALLER));
    }
}

#[test]
fn a_preset_yields_to_another_signature() {
    let text = CALLER.replace("%add", "%free");
    let (func, _) = optimize(&text, Config::default().facts(Facts::default().libc()));
    assert_eq!(loads_and_calls(&func), [1, 1]);
}

#[test]
fn other_targets_are_left_alone() {
    for triple in ["riscv64gc-unknown-linux-gnu", "s390x-unknown-linux-gnu", "pulley64"] {
        let mut func = parse(SAMPLE);
        let mut optimizer = Optimizer::new(Config::default().remarks(true));
        let stats = optimizer.run(&mut func, &*isa_for(triple)).unwrap();
        assert_eq!(func, parse(SAMPLE));
        assert_eq!(kinds(&stats), [RemarkKind::Skipped(Skip::UnsupportedIsa)]);
    }
}

#[test]
fn no_passes_or_no_fuel_change_nothing() {
    assert_eq!(optimize(SAMPLE, Config::default().passes([])).0, parse(SAMPLE));
    assert_eq!(optimize(SAMPLE, Config::default().fuel(0)).0, parse(SAMPLE));
}

#[test]
fn fuel_allows_the_first_rewrites() {
    let config = Config::default().remarks(true);
    let all = optimize(SAMPLE, config.clone()).1;
    assert!(all.rewrites() >= 4);
    for fuel in 0..=all.rewrites() {
        let stats = optimize(SAMPLE, config.clone().fuel(fuel)).1;
        assert_eq!(stats.rewrites(), fuel);
        assert_eq!(stats.remarks()[..fuel as usize], all.remarks()[..fuel as usize]);
    }
}

#[test]
fn fuel_is_shared_by_all_functions() {
    let each = optimize(SAMPLE, Config::default()).1.rewrites();
    let mut optimizer = Optimizer::new(Config::default().fuel(each + 1));
    let used = [(); 3].map(|()| optimizer.run(&mut parse(SAMPLE), &*x64()).unwrap().rewrites());
    assert_eq!(used, [each, 1, 0]);
}

#[test]
fn a_remark_names_what_stands_in_the_way() {
    assert!(optimize(CALLER, Config::default()).1.remarks().is_empty());
    let (func, stats) = optimize(CALLER, Config::default().remarks(true));
    let about = |subject| stats.remarks().iter().find(|it| it.subject == subject).unwrap();
    let blocker = Some(instructions(&func, Opcode::Call)[0]);
    let kept = |obstacle| RemarkKind::Kept { obstacle, blocker };
    assert_eq!(about(StackSlot::from_u32(0).into()).kind, kept(Obstacle::KeptByCallee));
    assert_eq!(about(instructions(&func, Opcode::Load)[0].into()).kind, kept(Obstacle::Call));
}

#[test]
fn a_bound_name_finds_its_facts() {
    let mut optimizer = Optimizer::new(Config::default().remarks(true));
    optimizer.bind_name(UserExternalName::new(0, 7), "_setjmp");
    let stats = optimizer.run(&mut parse(&CALLER.replace("%add", "u0:7")), &*x64()).unwrap();
    assert_eq!(kinds(&stats), [RemarkKind::Skipped(Skip::ReturnsTwice)]);
}

#[test]
fn times_come_from_the_given_clock() {
    static TICKS: AtomicU64 = AtomicU64::new(0);
    let tick = || Duration::from_secs(TICKS.fetch_add(1, Ordering::Relaxed));
    let stats = optimize(SAMPLE, Config::default().clock(tick).time_passes(true)).1;
    let in_passes: Duration = Pass::ALL.iter().map(|&it| stats.pass_time(it)).sum();
    assert!(!stats.pass_time(Pass::Sroa).is_zero() && in_passes < stats.time());
    assert!(optimize(SAMPLE, Config::default()).1.time().is_zero());
}

#[test]
fn an_unknown_pass_lists_the_known_ones() {
    assert_eq!(Pass::parse_list("sroa, dse"), Ok(vec![Pass::Sroa, Pass::Dse]));
    let error = Pass::parse_list("sroa,gvn").unwrap_err().to_string();
    assert!(error.contains("`gvn`") && Pass::ALL.iter().all(|it| error.contains(it.name())));
}

#[test]
fn a_context_is_left_ready_to_compile() {
    let text = SAMPLE.replace("    v3 = load", "    jump block1\nblock1:\n    v3 = load");
    let mut context = cranelift_codegen::Context::for_function(parse(&text));
    context.flowgraph();
    let stats = Optimizer::default().run_context(&mut context, &*x64()).unwrap();
    assert_eq!(stats.count(Rule::JoinBlocks), 1);
    context.compile(&*x64(), &mut Default::default()).unwrap();
}

#[test]
fn a_new_configuration_does_not_refill_the_fuel() {
    let config = Config::default().fuel(2);
    let mut optimizer = Optimizer::new(config.clone());
    let rewrites = |it: &mut Optimizer| it.run(&mut parse(SAMPLE), &*x64()).unwrap().rewrites();
    assert_eq!(rewrites(&mut optimizer), 2);
    optimizer.set_config(config.clone());
    assert_eq!(rewrites(&mut optimizer), 0);
    optimizer.set_config(config.fuel(3));
    assert_eq!(rewrites(&mut optimizer), 1);
    optimizer.refuel();
    assert_eq!(rewrites(&mut optimizer), 3);
}

#[test]
fn facts_for_one_body_do_not_reach_its_namesakes() {
    let (mut optimizer, facts) = (Optimizer::default(), FunctionFacts::default().do_not_optimize());
    let stats = optimizer.run_with_facts(&mut parse(SAMPLE), &facts, &*x64()).unwrap();
    assert_eq!(stats.rewrites(), 0);
    assert_ne!(optimizer.run(&mut parse(SAMPLE), &*x64()).unwrap().rewrites(), 0);

    let mut functions = [SAMPLE; 2].map(parse);
    let mut batch = functions.each_mut().map(clif_memopt::Definition::new);
    batch[0].facts = Some(&facts);
    let stats = optimizer.run_batch(&mut batch, &*x64()).unwrap();
    assert_eq!([stats[0].rewrites() > 0, stats[1].rewrites() > 0], [false, true]);
}
