//! Turns the signals that ask for a stop into something that can be polled.
//!
//! These are handlers, and not a blocked mask or `SIG_IGN`, because children inherit both of those.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use nix::libc::c_int;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static ALARM: OnceLock<EventFd> = OnceLock::new();

/// Gives a descriptor that becomes readable when the daemon should stop.
pub fn install() -> io::Result<BorrowedFd<'static>> {
    let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    let alarm = ALARM.get_or_init(|| alarm);
    handle(Signal::SIGTERM, SigHandler::Handler(stop))?;
    handle(Signal::SIGINT, SigHandler::Handler(stop))?;
    // `nohup` asks for this one to be ignored.
    if matches!(handle(Signal::SIGHUP, SigHandler::Handler(stop))?, SigHandler::SigIgn) {
        handle(Signal::SIGHUP, SigHandler::Handler(carry_on))?;
    }
    // A limit on file sizes should fail the write, as a full disk does.
    handle(Signal::SIGXFSZ, SigHandler::Handler(carry_on))?;
    // If our parent ignored this, no child of ours could be waited for.
    handle(Signal::SIGCHLD, SigHandler::SigDfl)?;
    Ok(alarm.as_fd())
}

pub fn raise() {
    ALARM.get().map(|alarm| alarm.write(1));
}

extern "C" fn stop(_: c_int) {
    raise();
}

extern "C" fn carry_on(_: c_int) {}

fn handle(signal: Signal, handler: SigHandler) -> nix::Result<SigHandler> {
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: our handlers do no more than an atomic load and a write(2), which are signal-safe.
    unsafe { sigaction(signal, &action) }.map(|before| before.handler())
}
