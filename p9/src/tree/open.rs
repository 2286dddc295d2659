//! How reads and writes on one open file add up to the whole texts that handlers deal in.

use std::sync::Mutex;

use base::{Monitor, lock};

use super::budget::MAX_REQUEST;
use super::{Access, Charge, Entry, Handle, Reader, Reply, Request, Scope, Writer};
use crate::{Error, Result};

pub struct Open<S: Scope> {
    entry: &'static Entry<S>,
    scope: S,
    access: Access,
    /// Kept apart from reading, so that a read which waits never holds up a write.
    written: Mutex<Written>,
    /// Taken away by the read in progress. Others wait their turn.
    reading: Monitor<Option<Reading>>,
}

#[derive(Default)]
enum Written {
    #[default]
    Nothing,
    Draft(Draft),
    /// A write failed. A mount still closes the file normally after that, and what came before
    /// must not then be delivered as if it were whole.
    Spoiled(String),
}

struct Draft {
    bytes: Vec<u8>,
    /// How much is known to be UTF-8. A write may end inside a character.
    checked: usize,
    charge: Charge,
}

#[derive(Default)]
struct Reading {
    /// A text's snapshot.
    text: Option<(String, Charge)>,
    /// A wait, a stream, or the reply to the last request.
    reply: Option<Reply>,
    /// It was read before it was written, as by `9p rdwr`, which reads each reply only once.
    wants_full_reads: bool,
}

/// Gives the turn to read back, also after a panic.
struct Turn<'a> {
    home: &'a Monitor<Option<Reading>>,
    reading: Reading,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.home.update(|home| *home = Some(std::mem::take(&mut self.reading)));
    }
}

impl<S: Scope> Open<S> {
    pub fn new(entry: &'static Entry<S>, scope: S, access: Access) -> Result<Self> {
        let reply = match &entry.reader {
            Some((_, Reader::Wait(open) | Reader::Stream(open))) if access != Access::Write => {
                Some(open(&scope)?)
            }
            _ => None,
        };
        let reading = Monitor::new(Some(Reading { reply, ..Reading::default() }));
        Ok(Self { entry, scope, access, written: Mutex::default(), reading })
    }

    fn check(&self, access: Access) -> Result<()> {
        if self.access != access && self.access != Access::ReadWrite {
            return Err(Error::refused("file not open for that"));
        }
        if self.entry.permits(&self.scope, access) { Ok(()) } else { Err(Error::Denied) }
    }

    fn check_exists(&self) -> Result<()> {
        if self.scope.exists() { Ok(()) } else { Err(Error::NotFound) }
    }

    fn collect(&self, data: &[u8], request: &Request<'_>) -> Result<()> {
        let mut written = lock(&self.written);
        let mut draft = match std::mem::take(&mut *written) {
            Written::Draft(draft) => draft,
            Written::Nothing => {
                if let Some(admit) = self.entry.admit {
                    admit(
                        &self.scope,
                        data.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
                    )?;
                }
                Draft { bytes: Vec::new(), checked: 0, charge: request.account.charge(0)? }
            }
            Written::Spoiled(reason) => return Err(Error::Refused(reason)),
        };
        draft.append(data)?;
        *written = Written::Draft(draft);
        Ok(())
    }

    /// Hands what was written, if anything, to the handler. Gives the reply if there is one.
    fn deliver(&self, request: &Request<'_>) -> Result<Option<Reply>> {
        let draft = match std::mem::take(&mut *lock(&self.written)) {
            Written::Nothing => return Ok(None),
            Written::Spoiled(reason) => return Err(Error::Refused(reason)),
            Written::Draft(draft) => draft,
        };
        self.check(Access::Write)?;
        self.check_exists()?;
        let text = std::str::from_utf8(&draft.bytes).map_err(|_| not_utf8(draft.checked))?;
        let reply = match &self.entry.writer {
            Some((_, Writer::Command(answer) | Writer::Rdwr(answer))) => {
                answer(&self.scope, text, request).map(Some)
            }
            Some((_, Writer::Message(deliver))) => {
                deliver(&self.scope, text, request).map(|()| None)
            }
            Some((_, Writer::Sink(_))) | None => Ok(None),
        };
        if request.is_read && matches!(reply, Err(Error::Interrupted)) {
            // A flushed read counts as never sent.
            *lock(&self.written) = Written::Draft(draft);
        }
        reply
    }

    /// Delivers for a writer who will not read. A command is still seen through to its end.
    fn deliver_unread(&self, request: &Request<'_>) -> Result<()> {
        if let Some(mut reply) = self.deliver(request)?
            && self.is_command()
        {
            while !reply.read(usize::MAX, request)?.is_empty() {}
        }
        Ok(())
    }

    fn is_command(&self) -> bool {
        matches!(self.entry.writer, Some((_, Writer::Command(_))))
    }

    fn take_turn(&self, request: &Request<'_>) -> Result<Turn<'_>> {
        let reading = match self.reading.with(Option::take) {
            Some(reading) => reading,
            None => self.reading.wait(&request.waiting()?, Option::take)?,
        };
        Ok(Turn { home: &self.reading, reading })
    }
}

impl<S: Scope> Handle for Open<S> {
    fn read(&self, offset: u64, count: usize, request: &Request<'_>) -> Result<Vec<u8>> {
        self.check(Access::Read)?;
        let mut turn = self.take_turn(request)?;
        let reading = &mut turn.reading;
        if let Some(reply) = self.deliver(request)? {
            reading.reply = Some(reply);
        }
        if let Some(reply) = &mut reading.reply {
            let least = if reading.wants_full_reads { count } else { count.min(1) };
            let piece = reply.read_at_least(least, count, request)?;
            // The right to read may have ended while this waited.
            return self.check(Access::Read).map(|()| piece);
        }
        let Some((_, Reader::Text(render))) = &self.entry.reader else {
            reading.wants_full_reads = true;
            return Ok(Vec::new());
        };
        if count > 0 && (offset == 0 || reading.text.is_none()) {
            self.check_exists()?;
            reading.text = None;
            let text = render(&self.scope, request)?;
            let charge = request.account.charge(text.len())?;
            reading.text = Some((text, charge));
        }
        let text = reading.text.as_ref().map_or(&[][..], |(text, _)| text.as_bytes());
        let rest = usize::try_from(offset).ok().and_then(|offset| text.get(offset..));
        Ok(rest.map_or_else(Vec::new, |rest| rest[..rest.len().min(count)].to_vec()))
    }

    fn write(&self, data: &[u8], is_cut: bool, request: &Request<'_>) -> Result<()> {
        let admitted = self.check(Access::Write).and_then(|()| self.check_exists());
        if let Some((_, Writer::Sink(take))) = &self.entry.writer {
            return admitted.and_then(|()| take(&self.scope, data, request));
        }
        let acts_now = self.is_command() && self.access == Access::Write;
        let collected = admitted.and_then(|()| self.collect(data, request));
        if let Err(error) = collected {
            if acts_now && !is_cut {
                // That was the command's end, so nothing of it is left to spoil the next.
                *lock(&self.written) = Written::Nothing;
            } else {
                self.spoil(&error);
            }
            return Err(error);
        }
        if matches!(self.entry.writer, Some((_, Writer::Command(_) | Writer::Rdwr(_)))) {
            // Dropped outside the lock: a reply may take a sub-agent with it.
            let _unread = self.reading.with(|reading| reading.as_mut()?.reply.take());
        }
        if acts_now && !is_cut { self.deliver_unread(request) } else { Ok(()) }
    }

    fn spoil(&self, reason: &Error) {
        if self.access != Access::Read {
            *lock(&self.written) = Written::Spoiled(reason.to_string());
        }
    }

    fn close(&self, request: &Request<'_>) -> Result<()> {
        // Most clients say nothing of a close that fails.
        let note =
            |error: &Error| log::warn!("a write to {} was refused: {error}", self.entry.name);
        self.deliver_unread(request).inspect_err(note)
    }
}

impl Draft {
    fn append(&mut self, data: &[u8]) -> Result<()> {
        let limit = *MAX_REQUEST;
        if self.bytes.len() + data.len() > limit {
            return Err(Error::refused(format_args!(
                "request too large: the limit is {limit} bytes (OLLIE_MAX_REQUEST)"
            )));
        }
        self.charge.grow(data.len())?;
        self.bytes.extend_from_slice(data);
        match std::str::from_utf8(&self.bytes[self.checked..]) {
            Ok(_) => self.checked = self.bytes.len(),
            Err(error) if error.error_len().is_none() => self.checked += error.valid_up_to(),
            Err(error) => return Err(not_utf8(self.checked + error.valid_up_to())),
        }
        Ok(())
    }
}

fn not_utf8(offset: usize) -> Error {
    Error::refused(format_args!("not UTF-8 at byte {offset}: convert the text with iconv"))
}
