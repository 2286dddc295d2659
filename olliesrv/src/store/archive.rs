//! Where the files of killed sessions and agents wait to be deleted.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use base::{files, places, time};

use crate::error::{Error, Result};

const HOUR: u64 = 3600;

pub struct Archive {
    folder: PathBuf,
    /// Pruning follows other work, so that an idle daemon needs no timer.
    pruned_in_hour: AtomicU64,
}

impl Archive {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, pruned_in_hour: AtomicU64::new(0) }
    }

    /// Moves a file or folder in, if it exists.
    pub fn take(&self, path: &Path) -> Result<()> {
        let Some(file) = files::optional(File::open(path)).map_err(Error::at(path))? else {
            return Ok(());
        };
        let target = self.folder.join(path.file_name().unwrap_or_default());
        // Its days are counted from this time.
        file.set_modified(SystemTime::now())
            .and_then(|()| files::make_private_folder(&self.folder))
            .and_then(|()| fs::rename(path, &target))
            .map_err(Error::at(&target))?;
        self.prune();
        Ok(())
    }

    /// Deletes what has been here too long. It looks once an hour at most.
    pub fn prune(&self) {
        let hour = time::now() / HOUR;
        if self.pruned_in_hour.swap(hour, Ordering::Relaxed) == hour {
            return;
        }
        let days =
            places::variable("OLLIE_ARCHIVE_DAYS").map_or(Ok(30), |days| days.trim().parse());
        let kept_for = match days {
            Ok(0u64) => return,
            Ok(days) => Duration::from_secs(days.saturating_mul(24 * HOUR)),
            Err(_) => {
                return log::warn!("OLLIE_ARCHIVE_DAYS is not a whole number: nothing is deleted");
            }
        };
        for path in super::entries(&self.folder).unwrap_or_default() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > kept_for))
            {
                let remove = if metadata.is_dir() { fs::remove_dir_all } else { fs::remove_file };
                remove(&path).unwrap_or_else(|cause| log::warn!("{}", Error::at(&path)(cause)));
            }
        }
    }
}
