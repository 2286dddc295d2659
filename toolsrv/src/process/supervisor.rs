//! The process that stands over one command.
//!
//! All of this runs in the fork of a threaded program, where another thread may have held the
//! allocator's lock or any other: it makes system calls only, and never returns.

use std::convert::Infallible;
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{self, Pid};

use super::{Exit, Step, children};
use crate::sandbox::Sandbox;
use crate::wait::readable;

/// From SIGTERM to SIGKILL: time for git to remove its lock file.
const GRACE: Duration = Duration::from_millis(300);
/// What outlives SIGKILL for this long belongs to another user or is stuck in the kernel.
pub const PATIENCE: Duration = Duration::from_secs(4);
const STACK_SIZE: usize = 64 * 1024;
/// Where the control socket is kept once the command has started.
const CONTROL: RawFd = 0;

pub struct Plan<'a> {
    /// `/bin/sh`, the program, its arguments, and null. The shell is for scripts without `#!`.
    pub shell_words: &'a [*const c_char],
    pub environment: &'a [*const c_char],
    pub sandbox: &'a Sandbox,
    pub confined: bool,
    pub streams: [RawFd; 3],
    pub control: RawFd,
    pub tenancy: RawFd,
}

/// The one message that a supervisor sends.
pub struct Report {
    pub exit: Exit,
    pub lingers: bool,
}

pub fn supervise(plan: &Plan<'_>) -> Infallible {
    let _ = SigSet::all().thread_set_mask();
    // With a name of its own, it survives `killall -9 toolsrv` and clears up.
    let _ = prctl::set_name(c"ollie-call");
    let started = start(plan);
    // SAFETY: no value that owns one of these descriptors is used or dropped in this process.
    let control = unsafe {
        libc::dup2(plan.control, CONTROL);
        libc::dup2(plan.tenancy, CONTROL + 1);
        close_from(CONTROL + 2);
        BorrowedFd::borrow_raw(CONTROL)
    };
    let mut watch = Watch { control, command: started.unwrap_or(0), exit: started.err() };
    let _ = watch.run();
    if watch.command != REPORTED {
        watch.report(false);
    }
    // SAFETY: it ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

/// Closes every descriptor from `first` up.
///
/// # Safety
/// Nothing may use or drop one of them afterwards.
pub unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller's promise. The loop is for kernels and seccomp filters without the call.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            for descriptor in first..libc::getdtablesize().min(1 << 16) {
                libc::close(descriptor);
            }
        }
    }
}

/// Shared with the command's process until that executes.
struct Start<'a> {
    plan: &'a Plan<'a>,
    failure: Option<Exit>,
}

fn start(plan: &Plan<'_>) -> Result<i32, Exit> {
    extern "C" fn enter(start: *mut c_void) -> c_int {
        // SAFETY: the supervisor passed its `Start`, and is suspended until we execute or exit.
        let start = unsafe { &mut *start.cast::<Start<'_>>() };
        let Err(failure) = execute(start.plan);
        start.failure = Some(failure);
        127
    }
    let failed = |errno| Exit::NotStarted(Step::Prepare, errno);
    unistd::setsid().map_err(failed)?;
    prctl::set_child_subreaper(true).map_err(failed)?;
    let mut start = Start { plan, failure: None };
    let mut stack = MaybeUninit::<[u128; STACK_SIZE / 16]>::uninit();
    // Sharing our memory, as posix_spawn does, saves copying the page tables a second time.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child runs on its own stack, given by its top, while we are suspended.
    let pid = unsafe {
        libc::clone(enter, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut start).cast())
    };
    start.failure.map_or_else(|| Errno::result(pid).map_err(failed), Err)
}

fn execute(plan: &Plan<'_>) -> Result<Infallible, Exit> {
    prepare(plan).map_err(|errno| Exit::NotStarted(Step::Prepare, errno))?;
    if plan.confined {
        let errno = |error: std::io::Error| Errno::from_raw(error.raw_os_error().unwrap_or(0));
        plan.sandbox.enter().map_err(|error| Exit::NotStarted(Step::Confine, errno(error)))?;
    }
    let (shell_words, words) = (plan.shell_words, &plan.shell_words[1..]);
    // SAFETY: each list holds C strings that outlive the call, and ends in null.
    unsafe {
        libc::execve(words[0], words.as_ptr(), plan.environment.as_ptr());
        if Errno::last() == Errno::ENOEXEC {
            libc::execve(shell_words[0], shell_words.as_ptr(), plan.environment.as_ptr());
        }
    }
    Err(Exit::NotStarted(Step::Execute, Errno::last()))
}

fn prepare(plan: &Plan<'_>) -> nix::Result<()> {
    // Its own group keeps `kill 0` from us. Leading no session, it cannot gain a terminal.
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    unistd::fchdir(plan.sandbox.working_folder())?;
    for (stream, number) in plan.streams.into_iter().zip(0..) {
        // SAFETY: both are plain numbers, and all other descriptors close on exec.
        Errno::result(unsafe { libc::dup2(stream, number) })?;
    }
    // SAFETY: no handler is installed. This is the one signal that toolsrv ignores.
    unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }?;
    SigSet::empty().thread_set_mask()
}

/// Stands for the command's number once its exit has been sent.
const REPORTED: i32 = -1;

struct Watch<'a> {
    control: BorrowedFd<'a>,
    command: i32,
    exit: Option<Exit>,
}

impl Watch<'_> {
    /// Returns when no process is left below us.
    fn run(&mut self) -> nix::Result<()> {
        let heeded = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
        let signals = SignalFd::with_flags(&heeded.into_iter().collect(), SfdFlags::SFD_NONBLOCK)?;
        let mut was_asked_to_end = false;
        while self.reap() {
            if self.exit.is_some() && self.command != REPORTED {
                if was_asked_to_end {
                    return self.end(&signals, GRACE);
                }
                self.report(true);
            }
            let [has_order, has_signal] =
                readable([Some(self.control), Some(signals.as_fd())], None);
            let is_told = |taken: libc::signalfd_siginfo| taken.ssi_signo != libc::SIGCHLD as u32;
            let mut order = [0];
            if has_signal && signals.read_signal()?.is_some_and(is_told) {
                return self.end(&signals, GRACE);
            } else if has_order {
                match unistd::read(self.control, &mut order).map(|count| (count, order[0].into())) {
                    Ok((1, libc::SIGKILL)) => return self.end(&signals, Duration::ZERO),
                    Ok((1, signal)) => {
                        was_asked_to_end |= signal == libc::SIGTERM;
                        children::signal_all(signal, |_| false);
                    }
                    _ => return self.end(&signals, GRACE),
                }
            }
        }
        Ok(())
    }

    /// Each death hands us the next generation, so killing our children over and over gets all.
    fn end(&mut self, signals: &SignalFd, grace: Duration) -> nix::Result<()> {
        if !grace.is_zero() {
            children::signal_all(libc::SIGTERM, |_| false);
        }
        // Only waiting uses patience up: a tree that is still dying is seen through to its end.
        let (kill_at, mut waited) = (Instant::now() + grace, Duration::ZERO);
        while self.reap() && waited < PATIENCE {
            let mut left = kill_at.saturating_duration_since(Instant::now());
            if left.is_zero() {
                children::signal_all(libc::SIGKILL, |_| false);
                // A process can become ours without a SIGCHLD: when its parent was not our child.
                left = GRACE;
            }
            if readable([Some(signals.as_fd())], Some(Instant::now() + left)) == [false] {
                waited += left;
            }
            signals.read_signal()?;
        }
        Ok(())
    }

    /// Collects the children that have ended, and tells whether any are left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                ..0 => return false,
                0 => return true,
                pid if pid != self.command || self.exit.is_some() => {}
                _ if libc::WIFEXITED(status) => {
                    self.exit = Some(Exit::Code(libc::WEXITSTATUS(status)))
                }
                _ => self.exit = Some(Exit::Signal(libc::WTERMSIG(status))),
            }
        }
    }

    fn report(&mut self, lingers: bool) {
        let exit = self.exit.unwrap_or(Exit::Signal(libc::SIGKILL));
        let _ = unistd::write(self.control, &Report { exit, lingers }.encode());
        self.command = REPORTED;
    }
}

impl Report {
    pub const SIZE: usize = 3;

    /// Exit codes, signals and error numbers all fit a byte.
    fn encode(&self) -> [u8; Self::SIZE] {
        let (kind, value) = match self.exit {
            Exit::Code(code) => (b'c', code),
            Exit::Signal(signal) => (b's', signal),
            Exit::NotStarted(Step::Prepare, errno) => (b'p', errno as i32),
            Exit::NotStarted(Step::Confine, errno) => (b'l', errno as i32),
            Exit::NotStarted(Step::Execute, errno) => (b'x', errno as i32),
        };
        [kind, value as u8, self.lingers.into()]
    }

    pub fn decode([kind, value, lingers]: [u8; Self::SIZE]) -> Self {
        let not_started = |step| Exit::NotStarted(step, Errno::from_raw(value.into()));
        let exit = match kind {
            b'c' => Exit::Code(value.into()),
            b's' => Exit::Signal(value.into()),
            b'p' => not_started(Step::Prepare),
            b'l' => not_started(Step::Confine),
            _ => not_started(Step::Execute),
        };
        Self { exit, lingers: lingers != 0 }
    }
}
