//! Places in a file. Models count lines and characters from 1; servers count lines and UTF-16
//! units from 0.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Query;
use crate::{Error, Result, page};

/// Models are poor at counting columns, so they may name what is on the line instead.
#[derive(Deserialize)]
pub struct Place {
    path: String,
    line: usize,
    column: Option<usize>,
    symbol: Option<String>,
}

impl Place {
    pub(super) fn query(&self, method: &str) -> Result<Query> {
        Ok(self.locate(method, |found| found.start)?.0)
    }

    pub(super) fn query_across_files(&self, method: &str) -> Result<Query> {
        let (query, before, after) = self.locate(method, |found| found.start)?;
        Ok(Query { name: Some(before + &after).filter(|name| !name.is_empty()), ..query })
    }

    /// Also gives as much of a name as stands before the place.
    pub(super) fn query_after_symbol(&self, method: &str) -> Result<(Query, String)> {
        self.locate(method, |found| found.end).map(|(query, before, _)| (query, before))
    }

    /// The query, and the parts of a name on either side of the place.
    fn locate(
        &self,
        method: &str,
        end: fn(Range<usize>) -> usize,
    ) -> Result<(Query, String, String)> {
        let (mut query, document) = Query::new(&self.path, method)?;
        let index = self.line.checked_sub(1);
        let Some(line) = index.and_then(|index| document.text().split('\n').nth(index)) else {
            let count = page::count(document.text().lines().count(), "line");
            return Err(Error::Refused(format!("{} has {count}, counted from 1", self.path)));
        };
        let (before, after) = line.split_at(end(self.find(line)?));
        query.params["position"] =
            json!({"line": index, "character": before.encode_utf16().count()});
        let word_before = &before[before.trim_end_matches(is_in_name).len()..];
        let word_after = &after[..after.len() - after.trim_start_matches(is_in_name).len()];
        Ok((query, word_before.into(), word_after.into()))
    }

    fn find(&self, line: &str) -> Result<Range<usize>> {
        let refuse = |why: &str| {
            Error::Refused(format!(
                "{why}. Line {} is:\n{}",
                self.line,
                page::excerpt(line, 0, 400)
            ))
        };
        let mut offsets = line.char_indices().map(|(offset, _)| offset).chain([line.len()]);
        let column = self.column.map(|column| offsets.nth(column.saturating_sub(1)));
        let Some(symbol) = self.symbol.as_deref().filter(|symbol| !symbol.is_empty()) else {
            let offset = column.ok_or_else(|| refuse("give symbol or column"))?;
            let offset = offset.ok_or_else(|| refuse("column is past the end of the line"))?;
            return Ok(offset..offset);
        };
        // A whole word before a part of one; then the nearest to the column, or the first.
        let rank = |found: &Range<usize>| {
            (
                !is_word(line, found),
                found.start.abs_diff(column.map_or(0, |offset| offset.unwrap_or(line.len()))),
            )
        };
        let found = line.match_indices(symbol).map(|(start, _)| start..start + symbol.len());
        let found = found.min_by_key(rank).ok_or_else(|| refuse("symbol is not on that line"))?;
        // In `list.push(`, the name meant is the last.
        let name = symbol.trim_end_matches(|character| !is_in_name(character));
        Ok(found.start + name.trim_end_matches(is_in_name).len()..found.end)
    }
}

pub fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| is_word(text, &(start..start + word.len())))
}

fn is_word(text: &str, range: &Range<usize>) -> bool {
    !text[..range.start].ends_with(is_in_name) && !text[range.end..].starts_with(is_in_name)
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// A text in which to look up a server's positions.
pub struct Index {
    text: String,
    line_starts: Vec<usize>,
}

impl Index {
    pub fn new(text: &str) -> Self {
        let after_ends = text.match_indices('\n').map(|(index, _)| index + 1);
        Self { line_starts: std::iter::once(0).chain(after_ends).collect(), text: text.into() }
    }

    /// As the protocol has it, a position past the end of a line or of the text means that end.
    pub fn offset(&self, position: &Value) -> Option<usize> {
        let (line, mut units) = line_and_units(position)?;
        let Some(start) = self.line_starts.get(line) else { return Some(self.text.len()) };
        let is_before = |character: &char| {
            let is_before = units > 0;
            units = units.saturating_sub(character.len_utf16());
            is_before
        };
        Some(
            start
                + self.line(line).chars().take_while(is_before).map(char::len_utf8).sum::<usize>(),
        )
    }

    /// The line's number, the column, and the line's text from about there.
    pub fn describe(&self, position: &Value) -> Option<(usize, usize, String)> {
        let (line, _) = line_and_units(position)?;
        let within =
            self.offset(position)? - self.line_starts.get(line).unwrap_or(&self.text.len());
        let text = self.line(line);
        Some((
            line + 1,
            text[..within].chars().count() + 1,
            page::excerpt(text, within, 200).trim().into(),
        ))
    }

    fn line(&self, index: usize) -> &str {
        let rest = self.line_starts.get(index).map_or("", |start| &self.text[*start..]);
        rest.split('\n').next().unwrap_or_default()
    }
}

fn line_and_units(position: &Value) -> Option<(usize, usize)> {
    let number = |key: &str| usize::try_from(position[key].as_u64()?).ok();
    Some((number("line")?, number("character")?))
}
