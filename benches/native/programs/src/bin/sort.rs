//! Stable and unstable sorts of structs, then grouping and merging with itertools.

use itertools::Itertools;
use workloads::{Dice, digest};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    station: u16,
    minute: u32,
    level: u64,
    serial: u64,
}

fn readings(dice: &mut Dice) -> Vec<Reading> {
    let reading = |_| Reading {
        station: dice.roll(60) as u16,
        minute: dice.roll(360),
        level: dice.roll(8192).into(),
        serial: dice.roll(u32::MAX).into(),
    };
    (0..9600).map(reading).collect()
}

/// Digests how often each station's level fell.
fn falls(readings: &[Reading], mut result: u64) -> u64 {
    for (station, series) in &readings.iter().chunk_by(|reading| reading.station) {
        let falls = series.tuple_windows().filter(|(old, new)| new.level < old.level).count();
        result = digest(result, falls as u64 ^ u64::from(station));
    }
    result
}

/// Sorts ten runs apart, merges them, and digests the first reading of each minute.
fn merged_runs(readings: &[Reading], result: u64) -> u64 {
    let runs = readings.chunks(960).map(|run| run.iter().copied().sorted_unstable());
    let firsts = runs.kmerge().dedup_by(|old, new| old.minute == new.minute);
    let pairs = firsts.zip(readings.iter().rev()).enumerate();
    pairs
        .flat_map(|(rank, (first, late))| [first.serial, late.level ^ rank as u64])
        .fold(result, digest)
}

fn main() {
    let (mut dice, mut result) = (Dice::default(), 0);
    for _ in 0..20 {
        let mut readings = readings(&mut dice);
        readings.sort_by_key(|reading| (reading.station, reading.minute));
        result = merged_runs(&readings, falls(&readings, result));
    }
    println!("{result}");
}
