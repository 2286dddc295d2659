//! The files that are served as JSON.

use p9::codec::Stat;
use serde_json::{Value, json};

use crate::index;

pub fn listing(entries: &[Stat]) -> Value {
    let entry = |entry: &Stat| json!({"name": entry.name, "directory": entry.is_directory()});
    entries.iter().map(entry).collect()
}

/// Nothing for a file that has no structure. `pattern` is its path as `help` gives it.
pub fn json(pattern: &str, text: &str) -> Option<Value> {
    match pattern.rsplit_once('/')? {
        (_, "idx") => Some(json!(index::parse(text))),
        (_, "stats") => Some(object(text, typed)),
        (_, "cfg" | "env" | "stat") | ("bypass/pending", _) => {
            Some(object(text, |value| value.into()))
        }
        _ => None,
    }
}

fn object(lines: &str, convert: fn(&str) -> Value) -> Value {
    let pairs = lines.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (key, convert(value))).collect()
}

/// An empty value means that it is unknown.
fn typed(value: &str) -> Value {
    match serde_json::from_str(value) {
        Ok(typed @ (Value::Number(_) | Value::Bool(_))) => typed,
        _ if value.is_empty() => Value::Null,
        _ => value.into(),
    }
}
