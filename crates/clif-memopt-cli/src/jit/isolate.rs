//! Runs compiled code in a child process, so that a trap, a wild store or an endless loop ends
//! that one call and nothing else. Without `fork`, the code runs in this process.

use std::time::{Duration, Instant};

pub(super) use system::run;

/// How a call ended.
#[cfg_attr(not(unix), expect(dead_code, reason = "a fault ends the whole process there"))]
pub(super) enum Ending {
    /// After this long.
    Returned(Duration),
    /// At the instruction with this address.
    Trapped { address: usize },
    /// In some other way, which this describes.
    Died(String),
}

fn timed(call: impl FnOnce(&mut [u8]), cells: &mut [u8]) -> Duration {
    let start = Instant::now();
    call(cells);
    start.elapsed()
}

#[cfg(not(unix))]
mod system {
    use super::{Ending, timed};

    pub(in crate::jit) fn run(
        call: impl FnOnce(&mut [u8]),
        cells: &mut [u8],
        _timeout_seconds: u32,
    ) -> std::io::Result<Ending> {
        Ok(Ending::Returned(timed(call, cells)))
    }
}

#[cfg(unix)]
mod system {
    use super::{Duration, Ending, timed};
    use std::io::{self, PipeWriter, Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;
    use std::sync::atomic::{AtomicI32, Ordering};
    use std::{mem, ptr};

    /// The child's message is one of these, then a `u64` of nanoseconds or an address, then
    /// the cells if it returned.
    const RETURNED: u8 = 0;
    const TRAPPED: u8 = 1;

    /// Where the child's signal handler writes.
    static PIPE: AtomicI32 = AtomicI32::new(-1);

    /// Runs `call` on a copy of `cells`, and copies them back if it returns.
    pub(in crate::jit) fn run(
        call: impl FnOnce(&mut [u8]),
        cells: &mut [u8],
        timeout_seconds: u32,
    ) -> io::Result<Ending> {
        let (mut reader, writer) = io::pipe()?;
        let parent = std::process::id();
        // SAFETY: the child takes none of the locks that our other threads may hold, and leaves
        // by `_exit`.
        let child = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                die_with(parent);
                be_child(call, cells, writer, timeout_seconds)
            }
            child => child,
        };
        drop(writer);
        let mut message = Vec::new();
        let read = reader.read_to_end(&mut message);
        let status = wait(child)?;
        read?;

        let Some(([tag, number @ ..], results)) = message.split_first_chunk::<9>() else {
            return Ok(Ending::Died(describe(status, timeout_seconds)));
        };
        let number = u64::from_ne_bytes(*number);
        Ok(match *tag {
            TRAPPED => Ending::Trapped { address: number as usize },
            RETURNED if results.len() == cells.len() => {
                cells.copy_from_slice(results);
                Ending::Returned(Duration::from_nanos(number))
            }
            _ => Ending::Died(describe(status, timeout_seconds)),
        })
    }

    /// Has the kernel end this process when its parent ends, in whatever way. Other systems leave
    /// that to the timeout.
    fn die_with(parent: u32) {
        // SAFETY: neither call takes a pointer.
        unsafe {
            #[cfg(any(target_os = "linux", target_os = "android"))]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            // It may have gone before we asked.
            if std::os::unix::process::parent_id() != parent {
                libc::_exit(1);
            }
        }
    }

    fn be_child(
        call: impl FnOnce(&mut [u8]),
        cells: &mut [u8],
        mut pipe: PipeWriter,
        timeout_seconds: u32,
    ) -> ! {
        PIPE.store(pipe.as_raw_fd(), Ordering::Relaxed);
        // SAFETY: all pointers are to live locals, and `on_trap` makes only signal-safe calls.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = (on_trap as *const ()).addr();
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGILL, &action, ptr::null_mut());
            libc::sigaction(libc::SIGFPE, &action, ptr::null_mut());
            // Rust's handler would take a stack overflow for one of its own.
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::alarm(timeout_seconds);
        }
        let nanoseconds = timed(call, cells).as_nanos() as u64;
        let sent =
            pipe.write_all(&header(RETURNED, nanoseconds)).and_then(|()| pipe.write_all(cells));
        // SAFETY: a null stream means all of them. The code may have printed through C's buffers.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(sent.is_err().into())
        }
    }

    extern "C" fn on_trap(_signal: i32, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `info`, whose address for these signals is the
        // instruction's. If the write fails, the parent reports the exit status.
        unsafe {
            let message = header(TRAPPED, (*info).si_addr().addr() as u64);
            libc::write(PIPE.load(Ordering::Relaxed), message.as_ptr().cast(), message.len());
            libc::_exit(1);
        }
    }

    fn header(tag: u8, number: u64) -> [u8; 9] {
        let mut bytes = [tag; 9];
        bytes[1..].copy_from_slice(&number.to_ne_bytes());
        bytes
    }

    fn wait(child: libc::pid_t) -> io::Result<ExitStatus> {
        let mut status = 0;
        // SAFETY: `status` is a live local.
        while unsafe { libc::waitpid(child, &mut status, 0) } == -1 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(ExitStatus::from_raw(status))
    }

    fn describe(status: ExitStatus, timeout_seconds: u32) -> String {
        match status.signal() {
            Some(libc::SIGALRM) => {
                format!("did not return within {timeout_seconds} s; `--timeout` sets the limit")
            }
            Some(libc::SIGSEGV | libc::SIGBUS) => {
                format!("made a bad memory access or overflowed the stack, {status}")
            }
            _ => format!("ended the process, {status}"),
        }
    }
}
