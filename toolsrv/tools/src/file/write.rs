//! `file_write`: a whole file. One that exists keeps its encoding and line ends, which the model
//! never saw.

use serde::Deserialize;

use super::document::Document;
use super::save::save;
use crate::{Error, Result, page};

#[derive(Deserialize)]
pub struct Arguments {
    path: String,
    content: String,
}

pub fn run(Arguments { path: name, content }: Arguments) -> Result<String> {
    let path = super::path(&name)?;
    super::approval::hold_to(&path)?;
    if name.ends_with('/') {
        return Err(Error::NotRegular(path, "a folder"));
    }
    let verb = if path.exists() { "replaced" } else { "created" };
    let mut old = match path.is_file().then(|| Document::open(&path)) {
        None | Some(Err(Error::Binary(_) | Error::Unfit(..))) => None,
        Some(opened) => Some(opened?),
    };
    if content.contains('\r') {
        // Line ends that are spelled out are meant.
        old = old.map(Document::emptied);
    }
    let mut kept = String::new();
    match old.filter(|old| !old.is_plain()) {
        None => save(&path, content.as_bytes())?,
        Some(old) => {
            let content =
                content.strip_prefix('\u{feff}').filter(|_| old.has_mark()).unwrap_or(&content);
            save(&path, &old.changed(&[(0..old.text().len(), content)])?)?;
            kept = old.habits().join(" and ");
        }
    }
    let kept = if kept.is_empty() { kept } else { format!(", keeping its {kept}") };
    Ok(format!("{verb} {name} ({}){kept}\n", page::count(content.lines().count(), "line")))
}
