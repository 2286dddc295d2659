//! Differences between texts, by lines.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::page;

const CONTEXT_LINES: usize = 2;
const LONGEST_LINE: usize = 400;

/// The lines of a unified diff.
pub fn unified(path: &Path, old: &str, new: &str) -> Vec<String> {
    let (old, new) = (lines(old), lines(new));
    let name = super::shown(path);
    let mut shown = vec![format!("--- {name}"), format!("+++ {name}")];
    let span = |lines: Range<usize>| {
        format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
    };
    for group in similar::group_diff_ops(steps(&old, &new), CONTEXT_LINES) {
        let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
        let old_span = span(first.old_range().start..last.old_range().end);
        let new_span = span(first.new_range().start..last.new_range().end);
        shown.push(format!("@@ -{old_span} +{new_span} @@"));
        for (tag, old_range, new_range) in group.iter().map(DiffOp::as_tag_tuple) {
            let (old, new) = (&old[old_range], &new[new_range]);
            if tag == DiffTag::Equal {
                show(' ', old, &[], &mut shown);
            } else {
                show('-', old, new, &mut shown);
                show('+', new, old, &mut shown);
            }
        }
    }
    shown
}

/// The lines of `text` with their ends.
pub fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Past the deadline the answer is still right, but not the shortest.
pub fn steps(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let deadline = Instant::now() + Duration::from_secs(2);
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

/// A long line is shown where it first differs from its counterpart in `others`.
fn show(sign: char, lines: &[&str], others: &[&str], shown: &mut Vec<String>) {
    for (index, line) in lines.iter().enumerate() {
        let other = others.get(index).copied().unwrap_or_default();
        let same = line.bytes().zip(other.bytes()).take_while(|(left, right)| left == right);
        let body = line.strip_suffix('\n');
        shown.push(format!(
            "{sign}{}",
            page::excerpt(body.unwrap_or(line), same.count(), LONGEST_LINE)
        ));
        if body.is_none() {
            shown.push(r"\ No newline at end of file".into());
        }
    }
}
