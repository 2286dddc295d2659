//! What `file_glob` and `file_grep` share: which files they look at, and owning up to the rest.

use std::path::{Path, PathBuf};

use base::{places, text};

use super::walk::{Entry, Walk};
use crate::page::{self, Page};
use crate::{Error, Result};

pub struct Search {
    root: PathBuf,
    walk: Walk,
    filter: Option<Filter>,
    first_failure: Option<String>,
    failures: usize,
}

/// A glob as in .gitignore: with no slash it is about names at any depth, and `!` turns it round.
struct Filter {
    glob: String,
    is_negated: bool,
}

impl Search {
    pub fn new(path: Option<&str>, glob: Option<&str>) -> Result<Self> {
        let mut root = places::expand_home(path.filter(|path| !path.is_empty()).unwrap_or("."));
        super::metadata(&root)?;
        let glob = glob.filter(|glob| !glob.is_empty());
        let filter = glob.map(|glob| Filter::new(glob, &mut root)).transpose()?;
        super::approval::hold_to(&root)?;
        Ok(Self { walk: Walk::new(&root), root, filter, first_failure: None, failures: 0 })
    }

    /// Notes something that could not be read. One such does not stop a search.
    pub fn failed(&mut self, why: Error) {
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

    fn wants(&self, entry: &Entry) -> bool {
        let Some(Filter { glob, is_negated }) = &self.filter else { return true };
        let below = match entry.is_root {
            true => entry.path.file_name(),
            false => entry.path.strip_prefix(&self.root).ok().map(Path::as_os_str),
        };
        fast_glob::glob_match(glob, below.unwrap_or_default().as_encoded_bytes()) != *is_negated
    }
}

impl Iterator for Search {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            match self.walk.next()? {
                Ok(entry) if self.wants(&entry) => return Some(entry),
                Ok(_) => {}
                Err(error) => self.failed(error),
            }
        }
    }
}

impl Filter {
    /// Moves `root` to where the wildcards start, which also serves an absolute glob.
    fn new(whole: &str, root: &mut PathBuf) -> Result<Self> {
        fast_glob::validate(whole)
            .map_err(|error| Error::Refused(format!("bad glob {whole}: {error}")))?;
        let is_negated = whole.starts_with('!');
        let mut glob = whole[usize::from(is_negated)..].to_owned();
        let plain = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
        if !glob.trim_end_matches('/').contains('/') && (is_negated || !glob.ends_with('/')) {
            glob.insert_str(0, "**/");
        } else if let (Some(slash), false) = (plain.rfind('/'), is_negated) {
            root.push(places::expand_home(&glob[..=slash]));
            glob.drain(..=slash);
        }
        if glob.is_empty() || glob.ends_with('/') {
            glob.push_str("**");
        }
        // By now it is part of a name, and the matcher would take it for another negation.
        if glob.starts_with('!') {
            glob.insert(0, '\\');
        }
        Ok(Self { glob, is_negated })
    }
}
