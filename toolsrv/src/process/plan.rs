//! How a command travels to its supervisor: a header that carries its three streams, then its
//! words and variables as C strings, end to end.

use std::ffi::{CString, c_char, c_void};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::{ptr, slice};

use nix::libc;
use nix::sys::socket::{ControlMessage, MsgFlags, recv, recvmsg, sendmsg};

const NUMBER: usize = size_of::<usize>();
/// Whether it is confined; how many words; how many variables; how many bytes they have.
type Header = [[u8; NUMBER]; 4];

pub struct Command {
    /// The program's path, then its arguments.
    pub words: Vec<CString>,
    pub environment: Vec<CString>,
    /// False for an approved bypass.
    pub confined: bool,
}

/// A command as `execve` takes it, in memory that the allocator knows nothing of.
pub struct Plan {
    memory: *mut c_void,
    size: usize,
    words: usize,
    pub confined: bool,
}

impl Command {
    pub fn send(&self, mut control: &UnixStream, streams: [BorrowedFd<'_>; 3]) -> io::Result<()> {
        let strings = self.words.iter().chain(&self.environment);
        let strings = strings.map(CString::as_bytes_with_nul).collect::<Vec<_>>().concat();
        let numbers =
            [self.confined.into(), self.words.len(), self.environment.len(), strings.len()];
        let header: Header = numbers.map(usize::to_ne_bytes);
        let message = [header.as_flattened(), &strings].concat();
        let streams = streams.map(|stream| stream.as_raw_fd());
        let (parts, rights) = ([IoSlice::new(&message)], [ControlMessage::ScmRights(&streams)]);
        let sent = sendmsg::<()>(control.as_raw_fd(), &parts, &rights, MsgFlags::empty(), None)?;
        control.write_all(&message[sent..])
    }
}

impl Plan {
    /// Waits for the next command, and gives nothing once toolsrv has hung up. Descriptors 0, 1 and
    /// 2 must be free: the streams arrive as the lowest that are, and so just where they belong.
    pub fn receive(control: BorrowedFd<'_>) -> Option<Self> {
        #[repr(align(8))]
        struct Rights([u8; 64]);
        let (control, whole) = (control.as_raw_fd(), MsgFlags::MSG_WAITALL);
        let (mut header, mut rights) = (Header::default(), Rights([0; 64]));
        let mut parts = [IoSliceMut::new(header.as_flattened_mut())];
        let got = recvmsg::<()>(control, &mut parts, Some(&mut rights.0), whole).ok()?;
        if got.bytes != size_of::<Header>() || got.flags.contains(MsgFlags::MSG_CTRUNC) {
            return None;
        }
        let [confined, words, variables, length] = header.map(usize::from_ne_bytes);

        // The shell, the words, null, the variables, null; and then the strings.
        let slots = words + variables + 3;
        let size = slots * NUMBER + length;
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: it asks for fresh memory, anywhere.
        let memory = unsafe { libc::mmap(ptr::null_mut(), size, access, kind, -1, 0) };
        let plan = (memory != libc::MAP_FAILED).then(|| Self {
            memory,
            size,
            words,
            confined: confined != 0,
        })?;
        // SAFETY: the two lie side by side in that memory, which is aligned and all zeros.
        let (pointers, strings) = unsafe {
            let strings =
                slice::from_raw_parts_mut(memory.cast::<u8>().add(slots * NUMBER), length);
            (slice::from_raw_parts_mut(memory.cast::<*const c_char>(), slots), strings)
        };
        let mut filled = 0;
        while filled < length {
            filled +=
                recv(control, &mut strings[filled..], whole).ok().filter(|&count| count > 0)?;
        }
        pointers[0] = c"/bin/sh".as_ptr();
        let places = (1..=words).chain(words + 2..slots - 1);
        for (place, string) in places.zip(strings.split_inclusive(|&byte| byte == 0)) {
            pointers[place] = string.as_ptr().cast();
        }
        Some(plan)
    }

    /// Returns only if the command cannot be run, with the cause in `errno`.
    pub fn execute(&self) {
        let with_shell = self.memory.cast::<*const c_char>().cast_const();
        // SAFETY: `receive` laid out two lists of C strings, each ending in null.
        unsafe {
            let (words, environment) = (with_shell.add(1), with_shell.add(self.words + 2));
            libc::execve(*words, words, environment);
            // A script without `#!`.
            if nix::errno::Errno::last_raw() == libc::ENOEXEC {
                libc::execve(*with_shell, with_shell, environment);
            }
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: `receive` mapped exactly this, and nothing points into it any more.
        unsafe { libc::munmap(self.memory, self.size) };
    }
}
