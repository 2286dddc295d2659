//! Signals as bytes on a pipe, so that one `poll` can wait for them, for input and for a deadline.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::Error;

/// The signals that ask a program to end.
pub const ENDING: &[Signal] = &[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// Handlers, not a blocked mask, because a daemon that we start would inherit the mask.
pub struct Signals(PipeReader);

impl Signals {
    pub fn catch(signals: &[Signal]) -> Result<Self, Error> {
        Self::install(signals).map_err(Error::system("catch signals"))
    }

    fn install(signals: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        PIPE.store(writer.into_raw_fd(), Ordering::Relaxed);
        let action =
            SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
        for &signal in signals {
            // SAFETY: the handler only calls `write`, which is safe in one.
            let before = unsafe { sigaction(signal, &action) }?;
            if signal == Signal::SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
                // SAFETY: this puts back nohup's choice, which runs no code.
                unsafe { sigaction(signal, &before) }?;
            }
        }
        Ok(Self(reader))
    }

    /// The next signal, or `None` at the deadline.
    pub fn next(&self, deadline: Option<Instant>) -> Option<Signal> {
        first_readable(&[self.as_fd()], deadline)?;
        let mut number = [0];
        (&self.0).read_exact(&mut number).ok()?;
        Signal::try_from(i32::from(number[0])).ok()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until a read of one of `files` would not block, and gives its index; `None` at the deadline.
pub fn first_readable(files: &[BorrowedFd<'_>], deadline: Option<Instant>) -> Option<usize> {
    let mut files: Vec<_> =
        files.iter().map(|file| PollFd::new(*file, PollFlags::POLLIN)).collect();
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.map_or(PollTimeout::NONE, |left| {
            PollTimeout::try_from(left.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
        });
        match poll(&mut files, timeout) {
            Ok(0) if left.is_some_and(|left| left.is_zero()) => return None,
            Ok(0) | Err(Errno::EINTR) => {}
            _ => return files.iter().position(|file| file.any().unwrap_or(true)),
        }
    }
}

extern "C" fn note(signal: libc::c_int) {
    let interrupted = Errno::last_raw();
    let number = [signal as u8];
    // SAFETY: the pipe is never closed, and `number` is one byte long.
    unsafe { libc::write(PIPE.load(Ordering::Relaxed), number.as_ptr().cast(), 1) };
    Errno::set_raw(interrupted);
}
