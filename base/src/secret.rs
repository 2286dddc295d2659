//! Secrets: making them, comparing them, and the token that guards TCP and HTTP.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fs, hint};

use crate::{files, places, text};

/// 128 random bits in hexadecimal.
pub fn random() -> io::Result<String> {
    let mut bytes = [0u8; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Compares in a time that does not depend on where the two differ. Nothing matches an empty secret.
pub fn matches(secret: &str, offered: &str) -> bool {
    let pairs = secret.bytes().zip(offered.bytes());
    let difference = pairs.fold(0, |sum, (left, right)| hint::black_box(sum | (left ^ right)));
    !secret.is_empty() && secret.len() == offered.len() && difference == 0
}

pub fn token_path() -> PathBuf {
    places::config().join("token")
}

/// The token, if one has been made.
pub fn existing_token() -> io::Result<Option<String>> {
    match text::read(&token_path())? {
        Some(token) if token.trim().is_empty() => {
            Err(io::Error::other("it is empty; remove it to have a new one made"))
        }
        token => Ok(token.map(|token| token.trim().to_owned())),
    }
}

/// The token, made on first use.
pub fn token() -> io::Result<String> {
    if let Some(token) = existing_token()? {
        return Ok(token);
    }
    files::make_private_folder(&places::config())?;
    // Linked into place, so that two programs starting together agree on one whole token.
    let draft = token_path().with_added_extension(random()?);
    let mut file = files::private().write(true).create_new(true).open(&draft)?;
    let linked = writeln!(file, "{}", random()?).and_then(|()| fs::hard_link(&draft, token_path()));
    fs::remove_file(&draft)?;
    existing_token()?.ok_or_else(|| linked.err().unwrap_or(io::ErrorKind::NotFound.into()))
}
