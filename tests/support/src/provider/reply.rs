//! What a test has the provider say.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use base::Cancel;
use crossbeam_channel::Receiver;
use serde_json::Value;

use super::formats::{self, Event};
use super::{Request, http};

#[derive(Clone, Default)]
pub struct Reply {
    thought: Option<String>,
    text: String,
    tokens: Option<Receiver<String>>,
    calls: Vec<(String, String)>,
    usage: Option<(u64, u64)>,
    is_cut_off: bool,
    /// A status and a body to send in place of all the above.
    raw: Option<(u16, Vec<u8>)>,
    headers: String,
    gate: Option<Gate>,
    trickles: bool,
    ending: Ending,
}

#[derive(Clone, Default)]
enum Ending {
    #[default]
    Proper,
    HangUp,
    Stall,
    Repeat(Vec<u8>),
    /// Not even a status is sent.
    Silence,
}

/// Holds replies back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Cancel);

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    /// Arguments given as a JSON string are sent as they are, so they can be malformed.
    pub fn calls<N: Into<String>>(calls: impl IntoIterator<Item = (N, Value)>) -> Self {
        let written = |(name, arguments): (N, Value)| match arguments {
            Value::String(raw) => (name.into(), raw),
            arguments => (name.into(), arguments.to_string()),
        };
        Self { calls: calls.into_iter().map(written).collect(), ..Self::default() }
    }

    pub fn error(status: u16, body: impl ToString) -> Self {
        Self::raw(status, body.to_string())
    }

    pub fn json(body: &Value) -> Self {
        Self::raw(200, body.to_string())
    }

    /// Exactly this body.
    pub fn raw(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { raw: Some((status, body.into())), ..Self::default() }
    }

    /// Sends each token as it comes, and ends when the sender is dropped.
    pub fn tokens(tokens: Receiver<String>) -> Self {
        Self { tokens: Some(tokens), ..Self::default() }
    }

    /// Says nothing, and waits for the client to hang up.
    pub fn silence() -> Self {
        Self { ending: Ending::Silence, ..Self::default() }
    }

    /// Text before the calls.
    pub fn saying(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Reasoning first, signed where the format signs it.
    pub fn thinking(self, thought: &str) -> Self {
        Self { thought: Some(thought.into()), ..self }
    }

    /// Without this a reply reports no usage.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Ends at the limit on output.
    pub fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    /// Stays silent until the gate opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Sends each byte in a chunk of its own.
    pub fn trickling(self) -> Self {
        Self { trickles: true, ..self }
    }

    /// Closes the connection in place of the last events.
    pub fn then_hang_up(self) -> Self {
        Self { ending: Ending::HangUp, ..self }
    }

    /// Falls silent in place of the last events.
    pub fn then_stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }

    /// Sends these bytes again and again in place of the last events.
    pub fn then_repeat(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { ending: Ending::Repeat(bytes.into()), ..self }
    }

    pub(super) fn send(
        &self,
        mut stream: &TcpStream,
        request: &Request,
        stopped: &Cancel,
    ) -> io::Result<()> {
        if let Some(Gate(opened)) = &self.gate {
            let woken = opened.child();
            let waker = woken.clone();
            let _stop = stopped.on_cancel(move || waker.cancel());
            let _ = woken.sleep(Duration::MAX);
        }
        if matches!(self.ending, Ending::Silence) {
            return Ok(());
        }
        let mut pending = match &self.raw {
            Some((status, _)) => http::head(*status, &self.headers),
            None => {
                http::head(200, &format!("content-type: text/event-stream\r\n{}", self.headers))
            }
        };
        match &self.raw {
            Some((_, body)) => self.add(&mut pending, body),
            None => self.speak(stream, request, &mut pending)?,
        }
        if matches!(self.ending, Ending::Proper) {
            pending.extend(http::chunk(b""));
        }
        stream.write_all(&pending)?;
        match &self.ending {
            Ending::HangUp => Err(io::ErrorKind::ConnectionAborted.into()),
            Ending::Repeat(bytes) => loop {
                stream.write_all(&http::chunk(bytes))?;
                stopped.sleep(Duration::from_millis(1)).map_err(io::Error::other)?;
            },
            _ => Ok(()),
        }
    }

    /// Writes only when it must wait for a token, so that a whole reply is one packet.
    fn speak(
        &self,
        mut stream: &TcpStream,
        request: &Request,
        pending: &mut Vec<u8>,
    ) -> io::Result<()> {
        let write = formats::of(request).expect("only a model's reply has events").write;
        let add = |pending: &mut Vec<u8>, event| self.add(pending, &write(request, event));
        if let Some(thought) = &self.thought {
            add(pending, Event::Thought(thought));
        }
        if let Some(tokens) = &self.tokens {
            stream.write_all(&std::mem::take(pending))?;
            for token in tokens {
                self.add(pending, &write(request, Event::Text(&token)));
                stream.write_all(&std::mem::take(pending))?;
            }
        }
        if !self.text.is_empty() {
            add(pending, Event::Text(&self.text));
        }
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let id = format!("call_{}_{index}", request.number);
            add(pending, Event::Call { index, id, name, arguments });
        }
        if matches!(self.ending, Ending::Proper) {
            let has_calls = !self.calls.is_empty();
            add(pending, Event::End { has_calls, is_cut_off: self.is_cut_off, usage: self.usage });
        }
        Ok(())
    }

    fn add(&self, pending: &mut Vec<u8>, bytes: &[u8]) {
        let size = if self.trickles { 1 } else { usize::MAX };
        bytes.chunks(size).for_each(|piece| pending.extend(http::chunk(piece)));
    }
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.cancel();
    }
}
