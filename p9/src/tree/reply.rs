//! What a handler gives to be read: a text now, a text later, or a stream.

use super::{Charge, Request};
use crate::{Error, Result};

type Source = Box<dyn FnMut(&Request<'_>) -> Result<Vec<u8>> + Send>;

/// A source that is interrupted is asked again by the next read, so it must have used nothing up.
/// Any other error ends the reply.
#[derive(Default)]
pub struct Reply {
    ready: Vec<u8>,
    taken: usize,
    charge: Option<Charge>,
    source: Option<Source>,
    /// The source will give one piece and no more, so it need not be asked for the end.
    is_single: bool,
    guard: Option<Box<dyn Send>>,
}

impl Reply {
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self { ready: text.into(), ..Self::default() }
    }

    /// A text and a newline.
    pub fn line(text: impl std::fmt::Display) -> Self {
        Self::text(format!("{text}\n"))
    }

    /// One text, asked for by the first read.
    pub fn later(mut text: impl FnMut(&Request<'_>) -> Result<String> + Send + 'static) -> Self {
        Self {
            is_single: true,
            ..Self::stream(move |request| text(request).map(String::into_bytes))
        }
    }

    /// Pieces of any size, until an empty one.
    pub fn stream(next: impl FnMut(&Request<'_>) -> Result<Vec<u8>> + Send + 'static) -> Self {
        Self { source: Some(Box::new(next)), ..Self::default() }
    }

    /// Keeps `guard` until the reply has been given, has failed, or has lost its reader.
    pub fn holding(self, guard: impl Send + 'static) -> Self {
        Self { guard: Some(Box::new(guard)), ..self }
    }

    /// Up to `count` bytes, as soon as there are any. Empty at the end.
    pub fn read(&mut self, count: usize, request: &Request<'_>) -> Result<Vec<u8>> {
        self.read_at_least(count.min(1), count, request)
    }

    pub fn read_to_end(&mut self, request: &Request<'_>) -> Result<Vec<u8>> {
        self.read_at_least(usize::MAX, usize::MAX, request)
    }

    pub(super) fn read_at_least(
        &mut self,
        least: usize,
        count: usize,
        request: &Request<'_>,
    ) -> Result<Vec<u8>> {
        let piece = self.fill(least, request).and_then(|()| self.take(count, request));
        if matches!(&piece, Err(error) if !matches!(error, Error::Interrupted)) {
            *self = Self::default();
        }
        piece
    }

    fn fill(&mut self, least: usize, request: &Request<'_>) -> Result<()> {
        while self.ready.len() - self.taken < least
            && let Some(source) = &mut self.source
        {
            let piece = source(request)?;
            if piece.is_empty() || self.is_single {
                (self.source, self.guard) = (None, None);
            }
            if self.ready.is_empty() {
                self.ready = piece;
            } else {
                self.ready.extend(piece);
            }
        }
        Ok(())
    }

    fn take(&mut self, count: usize, request: &Request<'_>) -> Result<Vec<u8>> {
        if self.ready.len() - self.taken <= count {
            let mut rest = std::mem::take(&mut self.ready);
            rest.drain(..self.taken);
            (self.taken, self.charge) = (0, None);
            return Ok(rest);
        }
        if self.charge.is_none() {
            self.charge = Some(request.account.charge(self.ready.len())?);
        }
        self.taken += count;
        Ok(self.ready[self.taken - count..self.taken].to_vec())
    }
}
