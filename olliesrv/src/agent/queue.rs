//! Prompts that wait their turn. Their text is in the journal, and not in memory.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use base::{Cancel, Monitor, places, text, time};

use super::record::Record;
use super::{Agent, Inner, Meter};
use crate::error::{Error, Result};

static MAX_QUEUED: LazyLock<usize> = LazyLock::new(|| places::limit("OLLIE_MAX_QUEUED", 1024));

pub struct Queued {
    pub number: u64,
    offset: u64,
    is_fed: bool,
    pub ticket: Ticket,
    pub meter: Option<Arc<Meter>>,
}

/// Who a prompt is from. The default is the owner.
#[derive(Default)]
pub struct Sender {
    /// An agent's name, with which the prompt is marked.
    pub name: Option<String>,
    /// The budget that the turn also counts against.
    pub meter: Option<Arc<Meter>>,
}

/// Where a job's reply or failure is left for whoever asked for it.
#[derive(Clone, Default)]
pub struct Ticket(Arc<Monitor<Option<Result<String>>>>);

impl Ticket {
    pub fn wait(&self, cancel: &Cancel) -> Result<String> {
        self.0.wait(cancel, Option::take)?
    }

    pub(super) fn settle(&self, result: Result<String>) {
        self.0.update(|slot| *slot = Some(result));
    }
}

impl Queued {
    pub(super) fn of(offset: u64, record: &Record<'_>) -> Option<Self> {
        let Record::Prompt { number, is_fed, .. } = *record else { return None };
        Some(Self { number, offset, is_fed, ticket: Ticket::default(), meter: None })
    }
}

pub fn join(queue: &mut VecDeque<Queued>, queued: Queued) {
    if queued.is_fed {
        queue.retain(|waiting| !waiting.is_fed);
    }
    queue.push_back(queued);
}

impl Agent {
    /// Queues a prompt, and returns once that is on disk.
    pub fn submit(self: &Arc<Self>, text: &str, sender: Sender) -> Result<Ticket> {
        if text.trim().is_empty() {
            return Err(Error::invalid("empty prompt"));
        }
        self.living(|inner| self.enqueue(inner, text, sender, None))
    }

    /// Queues `value` unless it repeats the last one. An empty value is noted and starts no turn.
    pub fn feed(self: &Arc<Self>, value: &str, sender: Sender) -> Result<()> {
        let fingerprint = text::fingerprint(value.trim().as_bytes());
        if value.trim().is_empty() {
            return self.change(|state| Ok(state.fed.replace(fingerprint))).map(drop);
        }
        self.living(|inner| match inner.state.fed {
            Some(last) if last == fingerprint => Ok(()),
            _ => self.enqueue(inner, value, sender, Some(fingerprint)).map(drop),
        })
    }

    /// Something that changes when a value is fed.
    pub fn feed_mark(&self) -> Option<u64> {
        self.inner.with(|inner| inner.fed_at)
    }

    /// The value that is fed after `mark`. Nothing at the deadline.
    pub fn await_feed(
        &self,
        mark: Option<u64>,
        deadline: Instant,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let changed = |inner: &mut Inner| match inner.fed_at {
            _ if !self.is_alive() => Some(Err(Error::Gone)),
            fed_at => fed_at.filter(|_| fed_at != mark).map(|offset| inner.prompt_at(offset)),
        };
        self.inner.wait_until(cancel, Some(deadline), changed)?.transpose()
    }

    /// Takes the next prompt out of the queue.
    pub fn dequeue(&self) -> Result<Option<String>> {
        self.living(|inner| {
            let Some((number, text)) = inner.next_prompt()? else { return Ok(None) };
            let state = super::State { last_taken: number, ..inner.state.clone() };
            inner.journal.commit(&[state.record()])?;
            inner.state = state;
            if let Some(taken) = inner.queue.pop_front() {
                taken.ticket.settle(Err(Error::Turn("stopped: taken from the queue".into())));
            }
            Ok(Some(text))
        })
    }

    pub fn queued(&self) -> usize {
        self.inner.with(|inner| inner.queue.len())
    }

    pub fn check_room(&self) -> Result<()> {
        self.inner.with(|inner| inner.check_room())
    }

    fn enqueue(
        self: &Arc<Self>,
        inner: &mut Inner,
        text: &str,
        sender: Sender,
        fed: Option<u64>,
    ) -> Result<Ticket> {
        inner.check_room()?;
        let text = text.trim_end_matches(['\r', '\n']);
        let text = sender.name.map_or(text.into(), |name| format!("[from={name}] {text}").into());
        let (number, is_fed) = (inner.state.last_queued + 1, fed.is_some());
        let state = super::State {
            last_queued: number,
            fed: fed.or(inner.state.fed),
            ..inner.state.clone()
        };
        let mut records = vec![Record::Prompt { number, time: time::now(), is_fed, text }];
        records.extend(is_fed.then(|| state.record()));
        let offset = inner.journal.commit(&records)?;
        drop(records);
        inner.state = state;
        inner.fed_at = is_fed.then_some(offset).or(inner.fed_at);
        let ticket = Ticket::default();
        join(
            &mut inner.queue,
            Queued { number, offset, is_fed, ticket: ticket.clone(), meter: sender.meter },
        );
        self.work_if_idle(inner);
        Ok(ticket)
    }
}

impl Inner {
    /// The number and text of the prompt at the front of the queue.
    pub(super) fn next_prompt(&self) -> Result<Option<(u64, String)>> {
        self.queue.front().map(|next| Ok((next.number, self.prompt_at(next.offset)?))).transpose()
    }

    fn prompt_at(&self, offset: u64) -> Result<String> {
        match self.journal.record_at(offset)? {
            Record::Prompt { text, .. } => Ok(text.into_owned()),
            _ => {
                let (path, cause) = (self.journal.path().to_owned(), "no prompt is there".into());
                Err(Error::Damaged { path, offset, cause })
            }
        }
    }

    fn check_room(&self) -> Result<()> {
        let limit = *MAX_QUEUED;
        // An idle agent with a queue was held up by a full disk, and a new prompt sets it going.
        if self.queue.len() >= limit && self.job.is_some() {
            return Err(Error::Limit(format!(
                "queue is full: the limit is {limit} prompts (OLLIE_MAX_QUEUED)"
            )));
        }
        Ok(())
    }
}
