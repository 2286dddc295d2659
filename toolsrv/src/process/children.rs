//! Finding and signalling this process's children, without allocating: a supervisor may not.

use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use std::os::fd::AsRawFd;

/// The most that Linux allows `kernel.pid_max` to be.
const HIGHEST_PID: i32 = 1 << 22;

/// Signals each child that is not `spared`, with its process group. Tells whether any took it.
pub fn signal_all(signal: i32, spared: impl Fn(i32) -> bool) -> bool {
    let mut reached = false;
    let mut visit = |pid: i32| {
        if is_child(pid) && !spared(pid) {
            reached |= signal_with_group(pid, signal);
        }
    };
    if for_each_listed(&mut visit) == 0 {
        // With no /proc, as in a bare chroot, every number is tried. That takes a second.
        (2..=HIGHEST_PID).for_each(visit);
    }
    reached
}

/// A child's number cannot be reused before we reap it, so this never hits a stranger.
fn signal_with_group(child: i32, signal: i32) -> bool {
    // SAFETY: these calls take and return plain numbers.
    unsafe {
        let group = libc::getpgid(child);
        let has_own_group = group > 1 && group != libc::getpgid(0);
        libc::kill(if has_own_group { -group } else { child }, signal) == 0
    }
}

fn is_child(pid: i32) -> bool {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    let mut details = std::mem::MaybeUninit::<libc::siginfo_t>::uninit();
    // SAFETY: `details` has room for what the kernel writes, and is not read.
    unsafe { libc::waitid(libc::P_PID, pid.cast_unsigned(), details.as_mut_ptr(), flags) == 0 }
}

/// Visits the processes in /proc and counts them. Small kernels have no `children` files there.
fn for_each_listed(visit: &mut impl FnMut(i32)) -> usize {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let Ok(folder) = open(c"/proc", OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()) else {
        return 0;
    };
    let (mut buffer, mut count) = ([0u8; 4096], 0);
    loop {
        // SAFETY: the kernel writes at most `buffer.len()` bytes.
        let filled = unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                folder.as_raw_fd(),
                buffer.as_mut_ptr(),
                buffer.len(),
            )
        };
        let Ok(filled @ 1..) = usize::try_from(filled) else { return count };
        let mut entries = &buffer[..filled];
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let (entry, rest) = entries.split_at(u16::from_ne_bytes([low, high]).into());
            let name = std::ffi::CStr::from_bytes_until_nul(&entry[NAME_AT..]).ok();
            if let Some(pid) = name.and_then(|name| name.to_str().ok()?.parse().ok()) {
                count += 1;
                visit(pid);
            }
            entries = rest;
        }
    }
}
