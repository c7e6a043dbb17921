//! Cranelift's own file tests, where a copy lies beside the workspace.

use crate::sandbox::{self, Sandbox};
use std::path::{Path, PathBuf};

const FOLDER: &str = "../shared/cranelift-filetests";

fn clif_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| clif_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|it| it == "clif") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

#[test]
#[ignore = "needs Cranelift's file tests in ../shared"]
fn all_run_lines_pass() {
    let Some(folder) = sandbox::in_workspace(FOLDER) else { return };
    let without_avx = cfg!(target_arch = "x86_64").then_some("--set=has_avx=false");
    for option in ["--verify-passes", "--inline"].into_iter().chain(without_avx) {
        let mut command = sandbox::memopt();
        command.args(["run", option]).args(clif_files(&folder));
        let summary = Sandbox::with("").run(&mut command, "").exits(0).stdout;
        let (passed, _) = summary.lines().last().unwrap().split_once(" passed, 0 failed").unwrap();
        assert!(passed.parse::<usize>().unwrap() >= 10_000, "{summary}");
    }
}

#[test]
#[ignore = "needs Cranelift's file tests in ../shared"]
fn all_output_reads_back() {
    let Some(folder) = sandbox::in_workspace(FOLDER) else { return };
    let read = |text: &str| cranelift_reader::parse_functions(text).unwrap().len();
    for file in clif_files(&folder) {
        let outcome = Sandbox::with("").run(sandbox::memopt().arg("opt").arg(&file), "").exits(0);
        let input = std::fs::read_to_string(&file).unwrap();
        assert_eq!(read(&outcome.stdout), read(&input), "{}", file.display());
    }
}
