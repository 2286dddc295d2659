//! Which files a search looks at: all that git would not ignore, in the order of their names.

use std::path::{Path, PathBuf};

use base::{places, text};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};

use crate::page::{self, Page};
use crate::{Error, Result};

pub struct Walk {
    root: PathBuf,
    entries: ignore::Walk,
    filter: Option<Filter>,
    first_failure: Option<String>,
    failures: usize,
}

/// A glob as in .gitignore: with no slash it is about names at any depth, and `!` turns it round.
struct Filter {
    glob: GlobMatcher,
    is_negated: bool,
}

impl Walk {
    pub fn new(path: Option<&str>, glob: Option<&str>) -> Result<Self> {
        let mut root = places::expand_home(match path {
            None | Some("") => ".",
            // To `ignore` this name means standard input.
            Some("-") => "./-",
            Some(path) => path,
        });
        super::metadata(&root)?;
        let mut filter = None;
        if let Some(whole) = glob.filter(|glob| !glob.is_empty()) {
            let is_negated = whole.starts_with('!');
            let mut glob = whole[usize::from(is_negated)..].to_owned();
            let plain = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
            if !glob.trim_end_matches('/').contains('/') && (is_negated || !glob.ends_with('/')) {
                glob.insert_str(0, "**/");
            } else if let (Some(slash), false) = (plain.rfind('/'), is_negated) {
                // The walk starts where the wildcards do, which also serves an absolute glob.
                root.push(places::expand_home(&glob[..=slash]));
                glob.drain(..=slash);
            }
            if glob.is_empty() || glob.ends_with('/') {
                glob.push_str("**");
            }
            let glob =
                GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build();
            let glob = glob
                .map_err(|error| Error::Refused(format!("bad glob {whole}: {}", error.kind())))?;
            filter = Some(Filter { glob: glob.compile_matcher(), is_negated });
        }
        super::approval::hold_to(&root)?;
        Ok(Self { filter, ..Self::all(root) })
    }

    pub fn all(root: PathBuf) -> Self {
        let entries = WalkBuilder::new(&root)
            .hidden(false)
            .require_git(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .sort_by_file_name(Ord::cmp)
            .build();
        Self { root, entries, filter: None, first_failure: None, failures: 0 }
    }

    /// Notes something that could not be read. One such does not stop a search.
    pub fn failed(&mut self, why: impl ToString) {
        self.failures += 1;
        self.first_failure.get_or_insert_with(|| why.to_string());
    }

    /// Ends a result by saying what the search did not see.
    pub fn finish(self, mut page: Page, nothing: &str) -> String {
        if page.is_empty() {
            page.note(&format!(
                "{nothing}; what .gitignore names is left out unless path names it"
            ));
        }
        if let Some(first) = self.first_failure {
            let count = page::count(self.failures, "path");
            page.note(&format!("{count} not fully searched, such as {}", text::head(&first, 500)));
        }
        page.finish()
    }

    fn wants(&self, entry: &DirEntry) -> bool {
        let below = match entry.depth() {
            // The root may be a link to a folder.
            0 if entry.path().is_dir() => return false,
            0 => Path::new(entry.file_name()),
            _ => entry.path().strip_prefix(&self.root).unwrap_or(entry.path()),
        };
        entry.file_type().is_some_and(|kind| !kind.is_dir())
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.glob.is_match(below) != filter.is_negated)
    }
}

impl Iterator for Walk {
    type Item = DirEntry;

    fn next(&mut self) -> Option<DirEntry> {
        loop {
            match self.entries.next()? {
                Ok(entry) if self.wants(&entry) => return Some(entry),
                // A bad line in a .gitignore is not the search's failure, nor is a glob's
                // leading folder that does not exist.
                Err(error) if error.io_error().is_some() && self.root.exists() => {
                    self.failed(error)
                }
                _ => {}
            }
        }
    }
}
