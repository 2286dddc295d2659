//! Results of bounded size. A tool that stops by itself can say how to get the rest, which is
//! of more use to a model than having the middle cut out by toolsrv.

use std::borrow::Cow;

use base::text;

/// Leaves room for a last note below toolsrv's 30 KB.
const PAGE_BYTES: usize = 28_000;

#[derive(Default)]
pub struct Page {
    text: String,
    is_full: bool,
}

impl Page {
    /// Adds a line, unless it or an earlier one did not fit.
    pub fn line(&mut self, line: &str) -> bool {
        self.is_full |= self.text.len() + line.len() >= PAGE_BYTES;
        if !self.is_full {
            self.text.push_str(line);
            self.text.push('\n');
        }
        !self.is_full
    }

    /// Adds a remark of the tool's own. There is always room for it.
    pub fn note(&mut self, note: &str) {
        self.text.push_str(&format!("[{note}]\n"));
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// As many of `lines` as fit, then how many do not and `advice` on getting them.
pub fn list(lines: impl IntoIterator<Item = impl AsRef<str>>, advice: &str) -> Page {
    let mut page = Page::default();
    let left_out = lines.into_iter().filter(|line| !page.line(line.as_ref())).count();
    if left_out > 0 {
        page.note(&format!("{}; {advice}", count(left_out, "more line")));
    }
    page
}

/// About `bytes` of a long line, from a little before `focus`.
pub fn excerpt(line: &str, focus: usize, bytes: usize) -> Cow<'_, str> {
    if line.len() <= bytes {
        return line.into();
    }
    let start = line.floor_char_boundary(focus.saturating_sub(bytes / 4));
    let shown = text::head(&line[start..], bytes);
    let mark = |is_cut| if is_cut { "[…]" } else { "" };
    format!("{}{shown}{}", mark(start > 0), mark(start + shown.len() < line.len())).into()
}

/// `1 line`, `2 lines`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
