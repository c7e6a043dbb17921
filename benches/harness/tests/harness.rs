//! The harness, on trials whose figures are known.

use bench_harness::tools::{Need, require};
use bench_harness::{INSTRUCTIONS, Options, Report, Sample, Trial, draw_chart, measure};
use clap::Parser;
use std::cell::RefCell;
use std::process::Command;

fn options(arguments: &[&str]) -> Options {
    Options::parse_from(["bench"].iter().chain(arguments))
}

fn timed(program: &str, arm: &str, seconds: [f64; 3]) -> Trial<'static> {
    let mut seconds = seconds.into_iter();
    Trial::call(program, arm, move || Ok(Sample::default().metric("s", seconds.next().unwrap())))
}

fn shell(arm: &str, script: &str) -> Trial<'static> {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Trial::command("script", arm, command)
}

#[test]
fn ratios_use_the_least_run_and_reach_markdown_json_and_the_chart() {
    let trials = vec![
        timed("a", "stock", [9.0, 8.0, 8.8]),
        timed("a", "ours", [1.0, 1.0, 5.0]),
        timed("b", "stock", [2.0; 3]),
        timed("b", "ours", [1.0; 3]),
    ];
    let json = tempfile::NamedTempFile::new().unwrap();
    let options = options(&["--runs", "3", "--json", json.path().to_str().unwrap()]);
    let table = measure(&options, trials).unwrap().speedups("A <b>", "s", "stock").unwrap();
    let markdown = "A <b>:\n\n\
        |             | ours       |\n\
        | ----------- | ---------- |\n\
        | a           | 8.00x ±10% |\n\
        | b           | 2.00x ±0%  |\n\
        | **geomean** | 4.00x      |\n";
    assert_eq!(table.to_string(), markdown);

    Report { tables: vec![table] }.finish(&options).unwrap();
    let svg = draw_chart(&Report::read(json.path()).unwrap().tables).unwrap();
    assert!(svg.contains("4.00x") && svg.contains("A &lt;b&gt;"), "{svg}");
}

#[test]
fn arms_take_turns() {
    let order = &RefCell::new(String::new());
    let logging = |arm| {
        Trial::call("program", arm, move || {
            order.borrow_mut().push_str(arm);
            Ok(Sample::default())
        })
    };
    measure(&options(&["--runs", "3"]), vec![logging("a"), logging("b")]).unwrap();
    assert_eq!(*order.borrow(), "ababab");
}

#[test]
fn a_wrong_output_or_a_failure_is_an_error() {
    let error = |trials| format!("{:#}", measure(&options(&[]), trials).unwrap_err());
    let differing = error(vec![shell("stock", "echo 1"), shell("ours", "echo 2")]);
    assert!(differing.starts_with("wrong output from `script` in the arm `ours`"), "{differing}");
    assert!(error(vec![shell("stock", "echo broken >&2; exit 3")]).ends_with("broken\n"));
}

#[test]
fn metrics_come_from_stderr() {
    let measured = measure(&options(&[]), vec![shell("stock", "echo a=1 b=0.25 >&2")]).unwrap();
    assert_eq!(measured.best("script", "stock", "b").unwrap().value, 0.25);
    assert!(measured.best("script", "stock", "c").is_err());
}

#[test]
#[ignore = "needs valgrind"]
fn valgrind_counts_more_for_more_work() {
    let counting = |arm, n| shell(arm, &format!("i=0; while [ $i -lt {n} ]; do i=$((i+1)); done"));
    let trials = vec![counting("long", 2000), counting("short", 1000)];
    let table = measure(&options(&["--count"]), trials).unwrap().speedups("", INSTRUCTIONS, "long");
    assert!((1.5..2.1).contains(&table.unwrap().geomean("short").unwrap()));
}

#[test]
fn only_selects_programs_and_refuses_unknown_ones() {
    let select = |only| options(&["--only", only]).select(vec!["a", "b", "c"], |name| name);
    assert_eq!(select("c,a").unwrap(), ["a", "c"]);
    let error = select("d").unwrap_err().to_string();
    assert_eq!(error, "no program is called `d`; the programs are: a, b, c");
}

#[test]
fn missing_packages_are_named() {
    let needs = [Need::new("sh", "dash"), Need::new("absent", "one"), Need::new("/absent", "two")];
    let error = require(&needs).unwrap_err().to_string();
    assert_eq!(error, "cannot find absent, /absent; on Debian: apt-get install one two");
}
