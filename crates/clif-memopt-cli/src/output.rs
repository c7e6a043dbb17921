//! Outputs. A file is replaced whole or not at all, and never if the command still needs it.

use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many symbolic links in a row as Linux follows.
const MOST_LINKS: usize = 40;

/// Writes `bytes` to `path`, or to `stdout` if that is `-`.
pub(crate) fn write(path: &Path, bytes: &[u8], stdout: &mut dyn Write) -> Result<()> {
    if path == "-" {
        let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
        return written.context("cannot write to standard output");
    }
    let written = Sink::find(path).and_then(|sink| sink.write(bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Whether writing `output` would change the file `input`, where `-` is a standard stream.
pub(crate) fn overwrites(output: &Path, input: &Path) -> bool {
    let input = if input == "-" { Path::new("/dev/stdin") } else { input };
    output != "-" && input.is_file() && system::is_same_file(output, input)
}

/// Whether writing one of two outputs would replace the other.
pub(crate) fn collide(first: &Path, second: &Path) -> bool {
    let file = |path: &Path| match Sink::find(path) {
        Ok(Sink::File(file)) if path != "-" => Some(file),
        _ => None,
    };
    file(first).is_some_and(|first| Some(first) == file(second))
}

/// Whether the error is only that a reader such as `head` has seen enough.
pub(crate) fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

/// What an output's path leads to.
enum Sink {
    /// A descriptor that we inherited. Whoever opened it chose whether to truncate or append.
    Inherited(File),
    /// A device or a named pipe.
    Special(PathBuf),
    /// A regular file, which may not exist yet, by a path without symbolic links.
    File(PathBuf),
}

impl Sink {
    fn find(path: &Path) -> Result<Self> {
        let mut path = std::path::absolute(path)?;
        // One link at a time, since the last may dangle and any may stand for a descriptor.
        for _ in 0..MOST_LINKS {
            let ends_in_separator = path.to_string_lossy().ends_with(std::path::is_separator);
            let (Some(folder), Some(name), false) =
                (path.parent(), path.file_name(), ends_in_separator)
            else {
                bail!("it names a folder");
            };
            let folder = folder.canonicalize()?;
            path = folder.join(name);
            if let Some(file) = system::inherited(&path)? {
                return Ok(Self::Inherited(file));
            }
            match path.symlink_metadata() {
                Ok(it) if it.is_symlink() => path = folder.join(path.read_link()?),
                Ok(it) if !it.is_file() => return Ok(Self::Special(path)),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => return Ok(Self::File(path)),
            }
        }
        bail!("too many levels of symbolic links")
    }

    fn write(self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Inherited(mut file) => Ok(file.write_all(bytes)?),
            Self::Special(path) => Ok(File::options().write(true).open(path)?.write_all(bytes)?),
            Self::File(path) => replace(&path, bytes),
        }
    }
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().expect("the path was joined to a folder");
    // Opening the file ourselves gives it the usual permissions, where tempfile's are private.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
    let mut file = file.with_context(|| format!("cannot create a file in {}", folder.display()))?;
    if let Ok(old) = fs::metadata(path) {
        ensure!(!old.permissions().readonly(), "the file is read-only");
        // Renaming asks only for the folder's permission.
        File::options().write(true).open(path)?;
        system::keep_owner(file.as_file(), &old);
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

#[cfg(unix)]
mod system {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::fd::{BorrowedFd, RawFd};
    use std::os::unix::fs::{MetadataExt, fchown};
    use std::path::Path;

    pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(a).is_some_and(|it| Some(it) == identity(b))
    }

    /// The descriptor that `path` stands for, or the standard stream that is writing to its file.
    pub(super) fn inherited(path: &Path) -> io::Result<Option<File>> {
        let folder = Path::new("/dev/fd");
        let number = path.file_name().and_then(|name| name.to_str()?.parse::<RawFd>().ok());
        let mut candidates = number.into_iter().chain([libc::STDOUT_FILENO, libc::STDERR_FILENO]);
        let is_named = |descriptor| {
            let alias = folder.join(format!("{descriptor}"));
            let is_listed = || path.parent() == folder.canonicalize().ok().as_deref();
            is_same_file(path, &alias) && (descriptor <= libc::STDERR_FILENO || is_listed())
        };
        let Some(descriptor) = candidates.find(|&it| is_named(it)) else { return Ok(None) };
        // SAFETY: it is open, since it is in /dev/fd, and it is borrowed only to be duplicated.
        Ok(Some(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into()))
    }

    /// Only the superuser may give a file away, and others may choose only among their groups.
    pub(super) fn keep_owner(file: &File, old: &Metadata) {
        _ = fchown(file, None, Some(old.gid()));
        _ = fchown(file, Some(old.uid()), None);
    }
}

#[cfg(not(unix))]
mod system {
    use std::fs::{File, Metadata};
    use std::path::Path;

    pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
        a.canonicalize().is_ok_and(|it| Some(it) == b.canonicalize().ok())
    }

    pub(super) fn inherited(_: &Path) -> std::io::Result<Option<File>> {
        Ok(None)
    }

    pub(super) fn keep_owner(_: &File, _: &Metadata) {}
}
