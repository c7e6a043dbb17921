//! regex-lite: compiles patterns, and finds and replaces their matches in a log.

use regex_lite::Regex;
use workloads::{Dice, digest};

const PATTERNS: [&str; 4] = [
    r"(\w+)@(\w+)\.(?:org|net)",
    r"\b(\d{1,3})\.(\d{1,3})\.\d+\b",
    r"(?i)(STA|win)[a-z]*(ing)\b",
    r"(?m)^(\S+) .*took (\d+)ms$",
];

fn main() {
    let mut dice = Dice::default();
    let line = |_| {
        let [user, host, action] = [(); 3].map(|()| dice.word());
        let [a, b, c] = [(); 3].map(|()| dice.roll(256));
        format!("{user}@{host}.org from 10.{a}.{b} did {action} and took {c}ms\n")
    };
    let log: String = (0..700).map(line).collect();

    let mut result = 0;
    for pattern in PATTERNS {
        let regex = Regex::new(pattern).unwrap();
        for captures in regex.captures_iter(&log) {
            result = digest(result, captures.get(2).unwrap().start() as u64);
        }
        result = regex.replace_all(&log, "$2:$1").bytes().map(u64::from).fold(result, digest);
    }
    println!("{result}");
}
