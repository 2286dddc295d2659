//! What can go wrong, in the words that go over the wire.

use std::fmt::Display;
use std::io;

use base::{Cancelled, fields};

use crate::codec;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The fixed wordings are those that both v9fs and 9pfuse turn into the right errno. Any added
/// detail would defeat that.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("file does not exist")]
    NotFound,
    #[error("permission denied")]
    Denied,
    #[error("file exists")]
    Exists,
    #[error("not a directory")]
    NotDirectory,
    #[error("Is a directory")]
    IsDirectory,
    #[error("interrupted")]
    Interrupted,
    /// Any other refusal by a server.
    #[error("{0}")]
    Refused(String),
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    #[error("the server hung up")]
    HungUp,
    #[error(transparent)]
    Malformed(#[from] codec::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn refused(reason: impl Display) -> Self {
        Self::Refused(reason.to_string())
    }

    pub(crate) fn from_wire(text: &str) -> Self {
        use Error::*;
        let fixed = [NotFound, Denied, Exists, NotDirectory, IsDirectory, Interrupted];
        fixed.into_iter().find(|error| error.to_string() == text).unwrap_or(Self::refused(text))
    }
}

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Interrupted
    }
}

impl From<fields::Error> for Error {
    fn from(error: fields::Error) -> Self {
        Self::refused(error)
    }
}
