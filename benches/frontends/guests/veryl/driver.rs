//! Simulates the module `Top` of a Veryl file, and prints its output `digest`.

use veryl_analyzer::{Analyzer, Context};
use veryl_metadata::Metadata;
use veryl_parser::Parser;
use veryl_simulator::{Config, Simulator, ir, memopt};

const CYCLES: u32 = 100_000;

fn main() {
    let file = std::env::args().nth(1).expect("usage: driver FILE");
    let text = std::fs::read_to_string(&file).expect("cannot read the design");
    let parsed = Parser::parse(&text, &file).expect("cannot parse the design");

    let analyzer = Analyzer::new(&Metadata::create_default("bench").unwrap());
    let mut design = veryl_analyzer::ir::Ir::default();
    let mut errors = analyzer.analyze_pass1("bench", &parsed.veryl);
    errors.extend(Analyzer::analyze_post_pass1());
    errors.extend(analyzer.analyze_pass2(
        &parsed.veryl,
        &mut Context::default(),
        Some(&mut design),
    ));
    assert!(errors.is_empty(), "{:#?}", errors.iter().map(|it| it.to_string()).collect::<Vec<_>>());

    let config = Config { use_jit: true, ..Config::default() };
    let top = ir::build_ir(&design, "Top".into(), &config).expect("cannot build the design");
    let mut simulator = Simulator::new(top, None);
    let (clock, reset) = (simulator.get_clock("clk").unwrap(), simulator.get_reset("rst").unwrap());
    simulator.step_reset(&clock, &reset);
    memopt::run(|| {
        (0..CYCLES).for_each(|_| simulator.step(&clock));
        format!("{:x}", simulator.get("digest").expect("the design has no `digest`"))
    });
}
