//! toolsrv as the subreaper of last resort: it collects supervisors, and ends what a dead one left.

use std::convert::Infallible;
use std::io;
use std::time::Instant;

use base::{Cancel, Monitor};
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork};

use super::children;
use super::supervisor::PATIENCE;

static FAMILY: Monitor<Family> =
    Monitor::new(Family { supervisors: Vec::new(), has_strays: false });

struct Family {
    supervisors: Vec<i32>,
    /// Some child is not a supervisor.
    has_strays: bool,
}

/// Takes charge of this process's signals and orphans. It must run before any thread starts. Call
/// [`reap`] for each SIGCHLD that the result gives; its other signals ask us to leave.
pub fn take_charge() -> io::Result<SignalFd> {
    // Tools would inherit what we ignore. The raw call also reaches the C library's own signals.
    let kept = [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS];
    for signal in (1..=64).filter(|signal| !kept.contains(signal)) {
        let default_action = [0usize; 8];
        // SAFETY: a zeroed action is SIG_DFL, and this one is larger than the kernel's.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0usize, 8usize) };
    }
    prctl::set_child_subreaper(true)?;
    let heeded = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
    let heeded: SigSet = heeded.into_iter().collect();
    heeded.thread_set_mask()?;
    Ok(SignalFd::with_flags(&heeded, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

/// Collects the children that have ended, and tells whether any are left.
pub fn reap() -> bool {
    FAMILY.update(|family| {
        let mut status = 0;
        let flags = libc::WNOHANG | libc::WUNTRACED | libc::__WALL;
        // SAFETY: `status` is a valid place for the result.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, flags) } {
            if libc::WIFSTOPPED(status) {
                // A supervisor that a tool has stopped would never end anything.
                let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
            } else {
                family.supervisors.retain(|&supervisor| supervisor != pid);
                family.has_strays |= status != 0;
            }
        }
        if family.has_strays {
            let is_supervisor = |pid| family.supervisors.contains(&pid);
            family.has_strays = children::signal_all(libc::SIGKILL, is_supervisor);
        }
        family.has_strays || !family.supervisors.is_empty()
    })
}

pub(super) fn fork_supervisor(supervise: &dyn Fn() -> Infallible) -> io::Result<Pid> {
    // The lock is held across the fork, or the new child could be taken for a stray.
    FAMILY.with(|family| {
        // SAFETY: `supervise` makes only system calls, and never returns.
        match unsafe { fork() }? {
            ForkResult::Child => match supervise() {},
            ForkResult::Parent { child } => {
                family.supervisors.push(child.as_raw());
                Ok(child)
            }
        }
    })
}

/// Waits until a supervisor that was killed, and all that it left, are gone.
pub(super) fn wait_for_strays(supervisor: Pid) {
    let _ = FAMILY.wait_until(&Cancel::new(), Some(Instant::now() + PATIENCE), |family| {
        (!family.has_strays && !family.supervisors.contains(&supervisor.as_raw())).then_some(())
    });
}
