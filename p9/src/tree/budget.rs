//! The cap on what clients can make a server hold.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use base::places;

use crate::{Error, Result};

/// The largest message that writes may add up to.
pub static MAX_REQUEST: LazyLock<usize> =
    LazyLock::new(|| places::limit("OLLIE_MAX_REQUEST", 16 << 20));

static MAX_BUFFERED: LazyLock<usize> =
    LazyLock::new(|| places::limit("OLLIE_MAX_BUFFERED", MAX_REQUEST.saturating_add(8 << 20)));

/// A connection can always hold this much, so one that hoards cannot lock out ordinary use.
const ALLOWANCE: usize = 128 << 10;

static BUFFERED: AtomicUsize = AtomicUsize::new(0);

/// What one connection holds.
#[derive(Clone, Default)]
pub struct Account(Arc<AtomicUsize>);

/// Bytes that count against the cap until this is dropped.
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Account {
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        let mut charge = Charge { account: self.clone(), bytes: 0 };
        charge.grow(bytes)?;
        Ok(charge)
    }
}

impl Charge {
    /// After a failure the charge should be dropped.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        let own = self.account.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let all = BUFFERED.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if own > ALLOWANCE && all > *MAX_BUFFERED {
            let limit = *MAX_BUFFERED;
            return Err(Error::refused(format_args!(
                "too much is buffered: the limit is {limit} bytes (OLLIE_MAX_BUFFERED)"
            )));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.fetch_sub(self.bytes, Ordering::Relaxed);
        BUFFERED.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
