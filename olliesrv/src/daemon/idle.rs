//! Giving memory back once the daemon has gone quiet.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use nix::libc;
use nix::sys::eventfd::{EfdFlags, EventFd};

/// How long nothing must have ended before the daemon counts as quiet.
pub const QUIET_MS: u8 = 200;

static STIRRED: OnceLock<EventFd> = OnceLock::new();

/// Gives a descriptor that [`stir`] makes readable.
pub fn install() -> io::Result<BorrowedFd<'static>> {
    let stirred = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
    Ok(STIRRED.get_or_init(|| stirred).as_fd())
}

/// Says that a connection or an agent's work has ended.
pub fn stir() {
    STIRRED.get().map(|stirred| stirred.write(1));
}

/// Whether [`stir`] has been called since this last was.
pub fn was_stirred() -> bool {
    STIRRED.get().is_some_and(|stirred| stirred.read().is_ok())
}

/// Frees the heap's unused pages, and lets go of the program's own code. That stays in the page
/// cache, but as the first thing that the kernel takes when memory is short.
pub fn shrink() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes an integer, and the allocator's own lock.
    unsafe {
        libc::malloc_trim(0);
    }
    // SAFETY: the callback is of the type asked for, and does not use its last argument.
    unsafe { libc::dl_iterate_phdr(Some(release_code), std::ptr::null_mut()) };
}

unsafe extern "C" fn release_code(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the C library passes a loaded object, with its list of segments.
    let (base, segments) = unsafe {
        (
            (*object).dlpi_addr,
            std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
        )
    };
    // The largest page size in use. Staying inside these bounds spares a neighbouring segment.
    const PAGE: usize = 64 << 10;
    for segment in segments
        .iter()
        .filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
    {
        let start = base.wrapping_add(segment.p_vaddr) as usize;
        let (first, end) =
            (start.next_multiple_of(PAGE), (start + segment.p_filesz as usize) / PAGE * PAGE);
        // SAFETY: these pages were never written, so the next use maps the same bytes from the file.
        unsafe {
            libc::madvise(first as *mut c_void, end.saturating_sub(first), libc::MADV_DONTNEED)
        };
    }
    0
}
