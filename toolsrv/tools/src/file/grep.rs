//! `file_grep`: lines by content, read as `file_read` reads them.

use std::collections::VecDeque;
use std::error::Error as _;
use std::io::BufReader;
use std::path::Path;

use base::text;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Deserialize;

use super::lines::Lines;
use super::search::Search;
use crate::page::{self, Page};
use crate::{At, Error, Result};

const LONGEST_SEARCHED: usize = 8 << 20;
const LONGEST_SHOWN: usize = 300;
const MOST_CONTEXT: usize = 50;

#[derive(Deserialize)]
pub struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
}

pub fn run(Arguments { pattern, path, glob, ignore_case, context }: Arguments) -> Result<String> {
    let regex = compile(&pattern, ignore_case == Some(true))?;
    let context = context.unwrap_or(0).min(MOST_CONTEXT);
    let mut files = Search::new(path.as_deref(), glob.as_deref())?;
    let mut page = Page::default();
    while !page.is_full()
        && let Some(entry) = files.next()
    {
        if !entry.is_root && !entry.kind.is_file() {
            continue;
        }
        match search(&entry.path, &regex, context, &mut page) {
            Err(error) if entry.is_root && page.is_empty() => return Err(error),
            Ok(()) | Err(Error::Binary(_)) => {}
            Err(error) => files.failed(error),
        }
    }
    if page.is_full() {
        page.note("there are more; narrow the pattern, the path or the glob");
    }
    Ok(files.finish(page, "no line matches"))
}

fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    let syntax = syntax::Config::new().case_insensitive(ignore_case);
    Regex::builder().syntax(syntax).build(pattern).map_err(|error| {
        // The parser draws the pattern first, and gives the cause on its last line.
        let report = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let advice = match pattern.contains(r"\p") || pattern.contains(r"\P") {
            true => r"\p classes are not built in; \w, \d and \s know Unicode",
            false => r"to find one of ()[]{}.*+?|^$\ itself, put \ before it",
        };
        Error::Refused(format!("bad pattern: {} ({advice})", text::head(cause, 300)))
    })
}

/// Prints as `grep -n` does.
fn search(path: &Path, regex: &Regex, context: usize, page: &mut Page) -> Result<()> {
    let source = BufReader::with_capacity(64 << 10, super::open(path)?.0);
    let mut lines = Lines::new(source).at(path)?.ok_or_else(|| Error::Binary(path.into()))?;
    let name = super::shown(path);
    let mut before: VecDeque<String> = VecDeque::new();
    let mut last_match: Option<usize> = None;
    let mut number = 0;
    let mut is_cut = false;
    while !page.is_full()
        && let Some(line) = lines.next(LONGEST_SEARCHED).at(path)?
    {
        number += 1;
        is_cut |= line.cut > 0;
        let show = |sign: char, focus: usize| {
            format!("{name}{sign}{number}{sign}{}", page::excerpt(&line.text, focus, LONGEST_SHOWN))
        };
        if let Some(found) = regex.find(&*line.text) {
            let follows_on = last_match.is_some_and(|last| number - last <= 2 * context + 1);
            if context > 0 && !follows_on && !page.is_empty() {
                page.line("--");
            }
            for shown in before.drain(..).chain([show(':', found.start())]) {
                page.line(&shown);
            }
            last_match = Some(number);
        } else if last_match.is_some_and(|last| number - last <= context) {
            page.line(&show('-', 0));
        } else if context > 0 {
            if before.len() == context {
                before.pop_front();
            }
            before.push_back(show('-', 0));
        }
    }
    if is_cut {
        return Err(Error::Unfit(path.into(), "has a line whose first 8 MiB alone were searched"));
    }
    Ok(())
}
