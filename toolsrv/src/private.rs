//! A toolsrv's private folder: its sockets, and each agent's temporary folder.
//!
//! A lock goes with the folder. toolsrv and its supervisors all hold it, so it comes free only when
//! the last tool's process is gone. Whoever then takes it may clear the folder away.

use std::fs::{self, Permissions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base::{Cancel, files};

use crate::error::{Doing, Error, Result};
use crate::host_lock::HostLock;
use crate::{process, sandbox};

const PREFIX: &str = "tools.";

pub struct Private {
    pub path: PathBuf,
    tenancy: HostLock,
}

impl Private {
    /// Makes the folder afresh, once an earlier toolsrv of that name is gone.
    pub fn make(name: u64) -> Result<Self> {
        let path = path_for(name)?;
        let tenancy = vacate(&path, process::PATIENCE * 2)?;
        let tenancy = tenancy.ok_or_else(|| Error::refused("the last toolsrv has not left"))?;
        files::make_private_folder(&path).doing(format_args!("make {}", path.display()))?;
        Ok(Self { path, tenancy })
    }

    pub fn tenancy(&self) -> BorrowedFd<'_> {
        self.tenancy.as_fd()
    }

    /// Removes this folder, and those of toolsrvs that were killed along with their daemon.
    pub fn remove(&self) {
        remove_tree(&self.path);
        let siblings = self.path.parent().and_then(|parent| fs::read_dir(parent).ok());
        for sibling in siblings.into_iter().flatten().flatten() {
            if sibling.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
                let _ = vacate(&sibling.path(), Duration::ZERO);
            }
        }
    }
}

pub fn path_for(name: u64) -> Result<PathBuf> {
    let runtime = sandbox::runtime_folder().doing("make the runtime folder")?;
    Ok(runtime.join(format!("{PREFIX}{name:016x}")))
}

/// Waits for the processes of a toolsrv that was killed, and removes its folder.
pub fn clear_up_after(name: u64) {
    let _ = path_for(name).and_then(|path| vacate(&path, process::PATIENCE));
}

fn vacate(path: &Path, patience: Duration) -> Result<Option<HostLock>> {
    let deadline = Some(Instant::now() + patience);
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    Ok(HostLock::take(name, &Cancel::new(), deadline)?.inspect(|_| remove_tree(path)))
}

/// Removes a tree, also one with read-only folders, as Go's module cache has. No link is followed.
pub fn remove_tree(path: &Path) {
    if files::optional(fs::remove_dir_all(path)).is_ok() {
        return;
    }
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            pending.extend(
                fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
    let _ = fs::remove_dir_all(path);
}
