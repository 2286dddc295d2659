//! What a test has the provider say.

use std::io::{self, Write};

use base::Cancel;
use crossbeam_channel::Receiver;
use serde_json::Value;

use super::{chat, http};

#[derive(Clone, Default)]
pub struct Reply {
    text: String,
    tokens: Option<Receiver<String>>,
    calls: Vec<(String, String)>,
    usage: Option<(u64, u64)>,
    error: Option<(u16, String)>,
    gate: Option<Gate>,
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
        Self { error: Some((status, body.to_string())), ..Self::default() }
    }

    /// Sends each token as it comes, and ends when the sender is dropped.
    pub fn tokens(tokens: Receiver<String>) -> Self {
        Self { tokens: Some(tokens), ..Self::default() }
    }

    /// Without this a reply reports no usage.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Stays silent until the gate opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    pub(super) fn send(
        self,
        stream: &mut impl Write,
        number: usize,
        stopped: &Cancel,
    ) -> io::Result<()> {
        if let Some(Gate(opened)) = &self.gate {
            let woken = opened.child();
            let waker = woken.clone();
            let _stop = stopped.on_cancel(move || waker.cancel());
            let _ = woken.sleep(std::time::Duration::MAX);
        }
        if let Some((status, body)) = &self.error {
            return http::write_whole(stream, *status, body);
        }
        let mut pending = http::STREAM_HEAD.to_owned();
        if let Some(tokens) = &self.tokens {
            stream.write_all(std::mem::take(&mut pending).as_bytes())?;
            for token in tokens {
                stream.write_all(http::chunk(&chat::text(&token)).as_bytes())?;
            }
        }
        let mut events = if self.text.is_empty() { String::new() } else { chat::text(&self.text) };
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            events += &chat::call(index, &format!("call_{number}_{index}"), name, arguments);
        }
        events += &chat::end(if self.calls.is_empty() { "stop" } else { "tool_calls" }, self.usage);
        stream.write_all((pending + &http::chunk(&events) + &http::chunk("")).as_bytes())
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
