//! A copy of someone's source, with our edits.

use crate::cache;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// A change to a file. It is an error if the text that marks the place is missing,
/// or is ambiguous.
#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    /// Inserts the second text in front of the first.
    Before(&'a str, &'a str),
    /// Inserts the second text behind the first.
    After(&'a str, &'a str),
    /// Replaces the first text with the second.
    Replace(&'a str, &'a str),
    /// The same, wherever the first text occurs.
    ReplaceAll(&'a str, &'a str),
}

impl Edit<'_> {
    fn apply(self, text: &str) -> Result<String> {
        let (old, new) = match self {
            Self::Before(old, new) => (old, format!("{new}{old}")),
            Self::After(old, new) => (old, format!("{old}{new}")),
            Self::Replace(old, new) | Self::ReplaceAll(old, new) => (old, new.to_owned()),
        };
        let count = text.matches(old).count();
        let may_repeat = matches!(self, Self::ReplaceAll(..));
        ensure!(count == 1 || (count > 1 && may_repeat), "`{old}` occurs {count} times");
        Ok(text.replace(old, &new))
    }
}

/// Files, by their relative paths.
#[derive(Default)]
pub(crate) struct Tree(BTreeMap<PathBuf, Vec<u8>>);

impl Tree {
    /// Adds a file or a whole folder under the name `to`.
    pub(crate) fn copy(&mut self, from: &Path, to: &str) -> Result<()> {
        for file in files(from) {
            let file = file?;
            let name = Path::new(to).iter().chain(file.strip_prefix(from)?).collect();
            self.0.insert(name, fs::read(&file)?);
        }
        Ok(())
    }

    /// Rewrites a text file.
    pub(crate) fn change(
        &mut self,
        file: &str,
        to: impl FnOnce(&str) -> Result<String>,
    ) -> Result<()> {
        let bytes =
            self.0.get_mut(Path::new(file)).with_context(|| format!("{file} is missing"))?;
        *bytes = to(str::from_utf8(bytes)?).with_context(|| format!("cannot edit {file}"))?.into();
        Ok(())
    }

    /// Makes edits, each in the file named with it.
    pub(crate) fn edit(&mut self, edits: &[(&str, Edit)]) -> Result<()> {
        edits.iter().try_for_each(|&(file, edit)| self.change(file, |text| edit.apply(text)))
    }

    /// Makes `folder` hold exactly these files, touching only those that differ. A lock file that
    /// is there already stays, because cargo has added our dependencies to it.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let lock = folder.join("Cargo.lock");
        for (name, contents) in &self.0 {
            let path = folder.join(name);
            if !(path == lock && lock.exists()) {
                cache::write(&path, contents)?;
            }
        }
        for file in files(folder) {
            let file = file?;
            if file != lock && !self.0.contains_key(file.strip_prefix(folder)?) {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }
}

/// All files but cargo's own output.
fn files(root: &Path) -> impl Iterator<Item = walkdir::Result<PathBuf>> {
    let entries = WalkDir::new(root).follow_links(true).into_iter();
    let entries = entries.filter_entry(|entry| !entry.path().join("CACHEDIR.TAG").exists());
    let files = entries.filter(|entry| !entry.as_ref().is_ok_and(|it| it.file_type().is_dir()));
    files.map(|entry| entry.map(walkdir::DirEntry::into_path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_needs_exactly_one_place() {
        assert_eq!(Edit::Before("b", "x").apply("abc").unwrap(), "axbc");
        assert_eq!(Edit::After("b", "x").apply("abc").unwrap(), "abxc");
        assert_eq!(Edit::Replace("b", "x").apply("abc").unwrap(), "axc");
        assert_eq!(Edit::ReplaceAll("b", "x").apply("bab").unwrap(), "xax");
        for (text, count) in [("ac", "0 times"), ("bb", "2 times")] {
            let error = Edit::After("b", "x").apply(text).unwrap_err().to_string();
            assert!(error.contains(count), "{error}");
        }
    }

    #[test]
    fn writing_again_touches_only_what_changed() -> Result<()> {
        let (source, copy) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let (source, copy) = (source.path(), copy.path());
        let mirror = || {
            let mut tree = Tree::default();
            tree.copy(source, "")?;
            tree.write(copy)
        };
        for name in ["src/same", "src/changed", "src/gone", "Cargo.lock"] {
            cache::write(&source.join(name), "old")?;
        }
        mirror()?;
        let long_ago = std::time::UNIX_EPOCH;
        fs::File::options().write(true).open(copy.join("src/same"))?.set_modified(long_ago)?;
        fs::write(copy.join("Cargo.lock"), "resolved")?;
        fs::write(source.join("src/changed"), "new")?;
        fs::remove_file(source.join("src/gone"))?;
        mirror()?;

        assert_eq!(fs::metadata(copy.join("src/same"))?.modified()?, long_ago);
        assert_eq!(fs::read_to_string(copy.join("src/changed"))?, "new");
        assert_eq!(fs::read_to_string(copy.join("Cargo.lock"))?, "resolved");
        assert!(!copy.join("src/gone").exists());
        Ok(())
    }
}
