//! All the files below a folder that git would not ignore, in the order of their names.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use super::ignore::Rules;
use crate::{At, Result};

/// It follows no link but the root, which is never ignored.
pub struct Walk {
    root: Option<Entry>,
    rules: Rules,
    /// What is left of each folder that we are in, the next entry last.
    folders: Vec<Vec<Entry>>,
}

pub struct Entry {
    pub path: PathBuf,
    pub kind: FileType,
    pub is_root: bool,
}

impl Walk {
    /// A root that does not exist has no files.
    pub fn new(root: &Path) -> Self {
        let entry = |found: fs::Metadata| Entry {
            path: root.into(),
            kind: found.file_type(),
            is_root: true,
        };
        Self { root: root.metadata().ok().map(entry), rules: Rules::at(root), folders: Vec::new() }
    }

    fn next_entry(&mut self) -> Option<Entry> {
        self.root.take().or_else(|| {
            loop {
                if let Some(entry) = self.folders.last_mut()?.pop() {
                    return Some(entry);
                }
                self.folders.pop();
                self.rules.leave();
            }
        })
    }

    fn enter(&mut self, folder: &Entry) -> io::Result<()> {
        let listing = fs::read_dir(&folder.path)?;
        if !folder.is_root {
            self.rules.enter(&folder.path);
        }
        let (mut entries, mut outcome) = (Vec::new(), Ok(()));
        for found in listing {
            match found.and_then(|found| Ok((found.file_name(), found.file_type()?))) {
                Ok((name, kind)) if name == ".git" || self.rules.ignores(&name, kind.is_dir()) => {}
                Ok((name, kind)) => {
                    entries.push(Entry { path: folder.path.join(name), kind, is_root: false })
                }
                Err(error) => outcome = Err(error),
            }
        }
        base::sort_by(&mut entries, |left, right| {
            right.path.as_os_str().cmp(left.path.as_os_str())
        });
        self.folders.push(entries);
        outcome
    }
}

impl Iterator for Walk {
    /// Anything but a folder. The walk can go on after an error.
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        loop {
            let entry = self.next_entry()?;
            if !entry.kind.is_dir() {
                return Some(Ok(entry));
            }
            if let Err(error) = self.enter(&entry) {
                return Some(Err(error).at(&entry.path));
            }
        }
    }
}
