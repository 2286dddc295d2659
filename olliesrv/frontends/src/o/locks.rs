//! How the `o` commands of one user keep out of each other's way: locks on single bytes of one
//! empty file. They store nothing, and the kernel lets go of them however their holder dies.

use std::fs::File;

use base::{files, places};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

#[derive(Clone, Copy)]
pub enum Subject {
    /// Shared by every command that is connected; whoever has it alone may stop the daemon.
    Daemon,
    /// Putting a question on the terminal, where an answer could otherwise reach the wrong one.
    Question,
    /// Using or archiving the session `ask.N`.
    Conversation(u32),
}

/// Held until dropped. Where no lock can be had, as with no home folder, it is granted as if
/// nobody else were there: the daemon's own checks still apply.
pub struct Lock(Option<(File, Subject)>);

impl Subject {
    pub fn share(self) -> Lock {
        let lock = self.open();
        lock.set(libc::F_RDLCK, true);
        lock
    }

    pub fn wait(self) -> Lock {
        let lock = self.open();
        lock.set(libc::F_WRLCK, true);
        lock
    }

    /// `None` if another command holds it.
    pub fn try_take(self) -> Option<Lock> {
        Some(self.open()).filter(|lock| lock.set(libc::F_WRLCK, false))
    }

    fn open(self) -> Lock {
        let folder = places::data();
        let open =
            || files::private().read(true).write(true).create(true).open(folder.join("o.lock"));
        let file = open().or_else(|_| files::make_private_folder(&folder).and_then(|()| open()));
        Lock(file.ok().map(|file| (file, self)))
    }

    fn byte(self) -> u32 {
        match self {
            Subject::Daemon => 0,
            Subject::Question => 1,
            Subject::Conversation(number) => 2 + number % (1 << 30),
        }
    }
}

impl Lock {
    /// Gives up a share first, so that of two who try together the later succeeds.
    pub fn try_hold_alone(&self) -> bool {
        self.set(libc::F_UNLCK, false) && self.set(libc::F_WRLCK, false)
    }

    /// False only if another command is in the way.
    fn set(&self, kind: libc::c_int, wait: bool) -> bool {
        let Some((file, subject)) = &self.0 else { return true };
        // SAFETY: all zeroes is a valid `flock`, whose padding differs between architectures.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        (range.l_type, range.l_start, range.l_len) = (kind as _, subject.byte() as _, 1);
        let request = if wait { FcntlArg::F_OFD_SETLKW } else { FcntlArg::F_OFD_SETLK };
        loop {
            match fcntl(file, request(&range)) {
                Err(Errno::EINTR) => {}
                result => return result != Err(Errno::EAGAIN),
            }
        }
    }
}
