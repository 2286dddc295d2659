//! `file_glob`: files by name.

use serde::Deserialize;

use super::search::Search;
use crate::Result;
use crate::page::Page;

#[derive(Deserialize)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
}

pub fn run(Arguments { pattern, path }: Arguments) -> Result<String> {
    let mut files = Search::new(path.as_deref(), Some(&pattern))?;
    let mut page = Page::default();
    if !files.all(|entry| page.line(&super::shown(&entry.path))) {
        page.note("there are more; narrow the pattern or the path");
    }
    Ok(files.finish(page, "no file matches"))
}
