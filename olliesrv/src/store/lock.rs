//! Keeps two daemons from sharing a data folder.
//!
//! Byte 0 of the lock file is held for a daemon's life. Byte 1 is a gate, held while it starts
//! and while it stops. Whoever has passed the gate therefore finds either no daemon or one that is
//! serving, and never has to poll. These are `fcntl` locks, which a forked child does not inherit.

use std::fs::File;
use std::io;
use std::path::Path;

use base::files;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

const LIFE: libc::off_t = 0;
const GATE: libc::off_t = 1;

pub struct Lock(File);

impl Lock {
    /// Gives the lock with its gate shut, or nothing if another daemon serves this folder.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        let lock = Self(files::private().write(true).create(true).truncate(false).open(path)?);
        lock.shut_gate()?;
        match fcntl(&lock.0, FcntlArg::F_SETLK(&byte(LIFE, libc::F_WRLCK))) {
            Ok(_) => Ok(Some(lock)),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn shut_gate(&self) -> io::Result<()> {
        Ok(fcntl(&self.0, FcntlArg::F_SETLKW(&byte(GATE, libc::F_WRLCK))).map(drop)?)
    }

    pub fn open_gate(&self) -> io::Result<()> {
        Ok(fcntl(&self.0, FcntlArg::F_SETLK(&byte(GATE, libc::F_UNLCK))).map(drop)?)
    }
}

fn byte(offset: libc::off_t, kind: libc::c_int) -> libc::flock {
    let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
    libc::flock { l_type, l_whence, l_start: offset, l_len: 1, l_pid: 0 }
}
