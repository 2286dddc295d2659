//! Process trees that can always be ended whole.
//!
//! Each command runs below a supervisor: a fork of toolsrv that stays outside the sandbox and, as
//! a subreaper, inherits whatever the command orphans. The two share a socket. A byte sent down it
//! is a signal for the tree, and its closing ends the tree, so toolsrv's death does that too.

mod children;
pub mod reaper;
mod supervisor;

use std::ffi::{CString, c_char};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use crate::sandbox::Sandbox;
pub use supervisor::{PATIENCE, close_from};
use supervisor::{Plan, Report};

pub struct Command {
    /// The program's path, then its arguments.
    pub words: Vec<CString>,
    pub environment: Vec<CString>,
    /// False for an approved bypass.
    pub confined: bool,
}

/// A command and all that it starts. Dropping this ends them.
pub struct Tree {
    supervisor: Pid,
    control: UnixStream,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The command never ran, because this step failed.
    NotStarted(Step, Errno),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Prepare,
    Confine,
    Execute,
}

impl Tree {
    /// `tenancy` stays open for as long as any process of the tree lives, yet none of them gets it.
    pub fn spawn(
        command: &Command,
        sandbox: &Sandbox,
        streams: [BorrowedFd<'_>; 3],
        tenancy: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        let (control, supervisors_end) = UnixStream::pair()?;
        let plan = Plan {
            shell_words: &pointers([c"/bin/sh".as_ptr()], &command.words),
            environment: &pointers([], &command.environment),
            sandbox,
            confined: command.confined,
            streams: streams.map(|stream| stream.as_raw_fd()),
            control: supervisors_end.as_raw_fd(),
            tenancy: tenancy.as_raw_fd(),
        };
        let supervisor = reaper::fork_supervisor(&|| supervisor::supervise(&plan))?;
        Ok(Self { supervisor, control })
    }

    pub fn signal(&self, signal: u8) {
        // It fails only when the tree is gone.
        let _ = (&self.control).write(&[signal]);
    }

    /// Starts to end the tree: SIGTERM, and soon SIGKILL. It does not wait.
    pub fn end(&self) {
        let _ = self.control.shutdown(Shutdown::Write);
    }

    /// Waits for the command. Also tells whether it left processes behind.
    pub fn wait(&self) -> (Exit, bool) {
        let mut bytes = [0; Report::SIZE];
        if (&self.control).read_exact(&mut bytes).is_ok() {
            let report = Report::decode(bytes);
            return (report.exit, report.lingers);
        }
        // Below Landlock ABI 6 a tool can kill its supervisor. The reaper then ends the rest.
        reaper::wait_for_strays(self.supervisor);
        (Exit::Signal(libc::SIGKILL), false)
    }
}

/// Readable when [`Tree::wait`] would not block and, after that, when the last process is gone.
impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

fn pointers<const N: usize>(first: [*const c_char; N], strings: &[CString]) -> Vec<*const c_char> {
    let strings = strings.iter().map(|string| string.as_ptr());
    first.into_iter().chain(strings).chain([std::ptr::null()]).collect()
}
