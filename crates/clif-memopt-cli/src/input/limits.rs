//! Cranelift's reader allocates every entity up to the highest number that it meets, so one
//! large number could exhaust memory. We look for such numbers first.

use super::Source;
use anyhow::Result;

/// The prefix and the highest number of each kind of entity that the reader keeps in an array.
const LIMITS: [(&str, u64); 8] = [
    ("v", 4_000_000),
    // The reader's own limit, which it checks only after allocating.
    ("block", 99_999),
    ("dss", 1_000_000),
    ("ss", 1_000_000),
    ("gv", 1_000_000),
    ("dt", 1_000_000),
    ("fn", 1_000_000),
    ("sig", 1_000_000),
];

/// A file may make the reader allocate this many entities, and one more for each of its bytes.
const SPARE_ENTITIES: u64 = 8_000_000;

/// Refuses `text`, which has the lines of `source`, if it is past a limit.
pub(super) fn check(source: &Source, text: &str) -> Result<()> {
    let allowed = SPARE_ENTITIES + text.len() as u64;
    let (mut allocated, mut highest) = (0, [0; LIMITS.len()]);
    for (line, text) in (1..).zip(text.lines()) {
        let code = code_parts(text).ok_or_else(|| source.error(line, "a string is not closed"))?;
        for word in code.into_iter().flat_map(words) {
            if word == "function" {
                highest = [0; LIMITS.len()];
            }
            let Some((kind, number)) = entity(word) else { continue };
            let (prefix, limit) = LIMITS[kind];
            if number > limit {
                let message = format!("entity number too large: the limit is {prefix}{limit}");
                return Err(source.error(line, message));
            }
            allocated += number.saturating_sub(highest[kind]);
            highest[kind] = highest[kind].max(number);
        }
        if allocated > allowed {
            let message = format!(
                "entity numbers too sparse: the highest numbers of all functions may add up to \
                 {SPARE_ENTITIES} plus the file's length; number the entities from 0"
            );
            return Err(source.error(line, message));
        }
    }
    Ok(())
}

/// The parts of a line outside strings and comments, unless it leaves a string open.
fn code_parts(mut line: &str) -> Option<Vec<&str>> {
    let mut parts = Vec::new();
    loop {
        let (code, rest) = line.split_at(line.find([';', '"']).unwrap_or(line.len()));
        parts.push(code);
        let Some(string) = rest.strip_prefix('"') else { return Some(parts) };
        line = string.split_once('"')?.1;
    }
}

/// The identifiers and numbers in `code`, but not `%names`, which may look like anything.
pub(super) fn words(code: &str) -> impl Iterator<Item = &str> {
    let runs = code.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '%'));
    runs.filter_map(|run| run.split('%').next()).filter(|word| !word.is_empty())
}

/// An index into [`LIMITS`] and a number. The reader needs no space between a hexadecimal number
/// and an entity, so only the end of the word counts.
fn entity(word: &str) -> Option<(usize, u64)> {
    let head = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = Some(&word[head.len()..]).filter(|digits| !digits.is_empty())?;
    let kinds = (0..LIMITS.len()).filter(|&kind| head.ends_with(LIMITS[kind].0));
    let kind = kinds.max_by_key(|&kind| LIMITS[kind].0.len())?;
    Some((kind, digits.parse().unwrap_or(u64::MAX)))
}
