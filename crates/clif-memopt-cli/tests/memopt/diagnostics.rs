//! `--time`, `--stats` and `--explain`.

use crate::sandbox::{EXAMPLE, Outcome, Sandbox};

/// The figures before and after in a row of `--stats`.
fn row(outcome: &Outcome, label: &str) -> (u64, u64) {
    let row = outcome.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    let mut figures = row.split_whitespace().map(|figure| figure.parse().unwrap());
    (figures.next().unwrap(), figures.next().unwrap())
}

#[test]
fn each_command_prints_the_times_that_apply() {
    let sandbox = Sandbox::with(EXAMPLE);
    let all = ["memopt_seconds", "compile_seconds", "run_seconds"];
    for (command, count) in [("opt", 1), ("compile -o out.o", 2), ("run", 3)] {
        let outcome = sandbox.memopt(&format!("{command} in.clif --time")).exits(0);
        let (names, times): (Vec<_>, Vec<_>) =
            outcome.stderr.lines().map(|line| line.split_once('=').unwrap()).unzip();
        assert_eq!(names, all[..count]);
        for time in times {
            assert!(time.parse::<f64>().is_ok() && time.split_once('.').unwrap().1.len() >= 6);
        }
    }
}

#[test]
fn stats_count_the_input() {
    let outcome = Sandbox::with(EXAMPLE).memopt("opt in.clif --stats --passes none").exits(0);
    let counts = ["loads", "stores", "calls"].map(|label| row(&outcome, label));
    assert_eq!(counts, [(7, 7), (11, 11), (2, 2)]);
    assert!(row(&outcome, "frame bytes").0 >= 80, "the two slots alone take 80 bytes");
    outcome.says("rewrites: 0");
}

#[test]
fn json_has_a_line_for_each_file() {
    let sandbox = Sandbox::with(EXAMPLE).and("other.clif", EXAMPLE);
    sandbox.memopt("run in.clif other.clif --explain=json --explain-output why").counts(8, 0, 0);
    let text = String::from_utf8(sandbox.read("why")).unwrap();
    let files: Vec<serde_json::Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!([&files[0]["file"], &files[1]["file"]], ["in.clif", "other.clif"]);
    assert_eq!(files[0]["functions"][0]["name"], "%simulate");
    assert_eq!(files[0]["functions"][0]["line"], 20);
}
