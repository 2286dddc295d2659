//! The requests of one connection that are waiting, and the flushes that wait on those.

use base::{Cancel, Table};

use crate::{Error, Result};

pub const MAX_WAITING: usize = 1024;

#[derive(Default)]
pub struct Waiting {
    requests: Table<u16, Waiter>,
    /// Counts Tversions, after which a tag may mean a new request.
    era: u64,
}

struct Waiter {
    fid: Option<u32>,
    cancel: Cancel,
    flushes: Vec<u16>,
}

pub struct Ticket {
    tag: u16,
    era: u64,
    pub cancel: Cancel,
}

impl Waiting {
    pub fn enter(&mut self, tag: u16, fid: Option<u32>) -> Result<Ticket> {
        if self.requests.len() >= MAX_WAITING {
            return Err(Error::refused(format_args!(
                "too many waiting requests: the limit is {MAX_WAITING} a connection"
            )));
        }
        let cancel = Cancel::new();
        self.requests.insert(tag, Waiter { fid, cancel: cancel.clone(), flushes: Vec::new() });
        Ok(Ticket { tag, era: self.era, cancel })
    }

    /// Gives the tags of the request's flushes, or nothing if it must not be answered at all.
    pub fn leave(&mut self, ticket: &Ticket) -> Option<Vec<u16>> {
        if ticket.era != self.era {
            return None;
        }
        self.requests.remove(&ticket.tag).map(|waiter| waiter.flushes)
    }

    pub fn holds(&self, tag: u16) -> bool {
        self.requests.get(&tag).is_some()
    }

    /// Says whether `oldtag` is unanswered, in which case whoever answers it also answers `tag`.
    pub fn flush(&mut self, oldtag: u16, tag: u16) -> bool {
        let mut waiters = self.requests.iter_mut();
        let found =
            waiters.find(|(own, waiter)| **own == oldtag || waiter.flushes.contains(&oldtag));
        let Some((_, waiter)) = found else { return false };
        if !waiter.flushes.contains(&tag) {
            waiter.flushes.push(tag);
        }
        waiter.cancel.cancel();
        true
    }

    /// Ends the requests on a fid that is going away.
    pub fn interrupt(&self, fid: u32) {
        let on_fid = self.requests.values().filter(|waiter| waiter.fid == Some(fid));
        on_fid.for_each(|waiter| waiter.cancel.cancel());
    }

    pub fn abandon_all(&mut self) {
        self.era += 1;
        std::mem::take(&mut self.requests).values().for_each(|waiter| waiter.cancel.cancel());
    }
}
