//! Bringing an agent back from the end of its journal.

use std::collections::VecDeque;
use std::sync::Arc;

use uuid::Uuid;

use super::queue::{self, Queued};
use super::record::{Record, State};
use super::worker::Ending;
use super::{Agent, Outcome, Site, Totals};
use crate::error::{Error, Result};
use crate::store::{Journal, Reader};

impl Agent {
    /// Reads back only as far as the last state and the oldest prompt that is still queued.
    pub fn restore(site: Site<'_>, id: Uuid) -> Result<Arc<Self>> {
        let (journal, mut reader) = Journal::open(site.folder.join(format!("{id}.jsonl")))?;
        let Some((state, queue)) = replay(&mut reader)? else {
            let (path, cause) = (journal.path().to_owned(), "it has no state".into());
            return Err(Error::Damaged { path, offset: 0, cause });
        };
        Ok(Self::assemble(site, id, journal, state, queue))
    }

    /// Gives it a name without storing that, for when its own turns out to be taken.
    pub fn assume_name(&self, name: &str) {
        self.inner.with(|inner| name.clone_into(&mut inner.state.name));
    }

    /// Marks a turn that was running as interrupted, and goes on with what is queued.
    pub fn resume(self: &Arc<Self>) {
        self.inner.update(|inner| {
            if inner.state.is_running && inner.job.is_none() {
                let ending = Ending::new(Outcome::Interrupted, "the daemon ended during this turn");
                self.end_turn(inner, ending, Totals::default());
            }
            self.work_if_idle(inner);
        });
    }
}

fn replay(reader: &mut Reader) -> Result<Option<(State, VecDeque<Queued>)>> {
    let (mut newest_first, mut turns): (Vec<Queued>, Vec<u64>) = (Vec::new(), Vec::new());
    let mut state = loop {
        match reader.previous()? {
            None => return Ok(None),
            Some((_, Record::State(state))) => break *state,
            Some((_, Record::Turn { prompt, .. })) => turns.push(prompt),
            Some((offset, record)) => newest_first.extend(Queued::of(offset, &record)),
        }
    };
    turns.into_iter().rev().for_each(|prompt| state.begin_turn(prompt));
    let mut oldest_found = state.last_queued + 1;
    while oldest_found > state.last_taken + 1
        && let Some((offset, record)) = reader.previous()?
    {
        newest_first
            .extend(Queued::of(offset, &record).inspect(|found| oldest_found = found.number));
    }
    let mut waiting = VecDeque::new();
    for queued in newest_first.into_iter().rev() {
        state.last_queued = state.last_queued.max(queued.number);
        if queued.number > state.last_taken {
            queue::join(&mut waiting, queued);
        }
    }
    Ok(Some((state, waiting)))
}
