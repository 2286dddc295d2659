//! `memory_remember` and `memory_recall`: OptMem's `memo`, which owns the store and the wording.

use std::os::unix::process::CommandExt;
use std::process::Command;

use base::places;
use serde::Deserialize;

use crate::{At, Error, Result};

#[derive(Deserialize)]
pub struct Remember {
    text: String,
}

#[derive(Deserialize)]
pub struct Recall {
    query: String,
}

pub fn remember(Remember { text }: Remember) -> Result<String> {
    // A memory is one line, and a model's stray line break is not worth a refusal.
    memo("note", &text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn recall(Recall { query }: Recall) -> Result<String> {
    memo("recall", &query)
}

/// Returns only if `memo` cannot be started.
fn memo(verb: &str, argument: &str) -> Result<String> {
    let installed = Some(places::expand_home("~/.optmem/memo")).filter(|path| path.is_file());
    let memo = places::on_path("memo").or(installed).ok_or_else(|| {
        Error::Refused("OptMem is not installed: no memo on PATH or in ~/.optmem".into())
    })?;
    Err(Command::new(&memo).args([verb, argument]).exec()).at(memo)
}
