//! Making room in the context.
//!
//! The new history is: the user's recent prompts; one note with a summary, an index of the
//! messages before the tail, and the plan; and the tail. Each part has a share of the room, so the
//! same rules serve a 4k model and a 1M one.

use std::borrow::Cow;

use base::text;
use toolsrv::Tier;

use super::record::Record;
use super::turn::{Exchange, Turn};
use super::{Activity, size};
use crate::backend::{ErrorKind, Generation, Request};
use crate::error::{Error, Result};
use crate::message::{Message, ToolResult};
use crate::profile;

const TAIL_MESSAGES: usize = 8;
const INDEXED_MESSAGES: usize = 10;
const MAX_PROMPT_TOKENS: u64 = 20_000;
const MAX_SUMMARY_TOKENS: u64 = 4000;
const MIN_ROOM: u64 = 1000;
/// How often a summary is asked for again, with less, after the provider found the request too long.
const MAX_OVERFLOWS: u32 = 6;
/// Starts every user message that is ollie's and not the user's.
const OWN_VOICE: &str = "<system-";
const NOTE_OPENING: &str = "<system-summary>";

impl Turn<'_> {
    /// A compaction that fails ends the turn only if the next request cannot fit without it.
    pub(super) fn compact_if_due(&mut self) -> Result<()> {
        let tokens = self.counted_tokens.max(self.guessed_tokens());
        // What could not be made small is not tried again at every step.
        let due = self.threshold().max(
            self.compacted_tokens.midpoint(self.context_limit).min(self.compacted_tokens * 5 / 4),
        );
        if tokens < due.min(self.context_limit) || self.history.len() < 2 {
            return Ok(());
        }
        match self.compact() {
            Err(error @ (Error::Backend(_) | Error::Invalid(_)))
                if self.guessed_tokens() < self.context_limit =>
            {
                self.compacted_tokens = tokens;
                self.agent
                    .chat
                    .say("error", format_args!("compaction failed, and changed nothing: {error}"));
                Ok(())
            }
            other => other,
        }
    }

    pub(super) fn compact(&mut self) -> Result<()> {
        if self.history.len() < 2 {
            return Err(Error::invalid("nothing to compact"));
        }
        self.agent.set_activity(Activity::Compacting);
        let (before, summary) = (self.guessed_tokens(), self.summarise()?);
        let room = self.room();
        let (older, tail) = self.split(room * 2 / 5);
        let mut history = recent_prompts(older, (room / 6).min(MAX_PROMPT_TOKENS));
        history.push(Message::User(self.note_for(older, &summary)?));
        history.extend(tail);

        let history_tokens = size::of_messages(&history);
        let after = self.toolbox.tokens + history_tokens;
        if after > self.model.context_limit().unwrap_or(u64::MAX) {
            let limit = self.context_limit;
            return Err(Error::invalid(format_args!(
                "still about {after} tokens after compaction, for a context of {limit}"
            )));
        }
        self.agent
            .inner
            .with(|inner| inner.journal.append(&[Record::Compaction(Cow::Borrowed(&history))]))?;
        self.agent.inner.with(|inner| inner.state.skills.clear());
        self.set_context_tokens(after);
        (self.history, self.history_tokens) = (history, history_tokens);
        (self.counted_tokens, self.compacted_tokens) = (after, after);
        self.agent.chat.say(
            "info",
            format_args!("Compacted the context from about {before} to {after} tokens."),
        );
        Ok(())
    }

    /// The size at which compaction starts. It leaves the reply its room.
    fn threshold(&self) -> u64 {
        let reply =
            self.settings.generation.output_limit().unwrap_or(0).min(self.context_limit / 2);
        ((self.context_limit as f64 * self.settings.compact_at) as u64)
            .min(self.context_limit - reply)
    }

    /// What the history may take before compaction starts again.
    fn room(&self) -> u64 {
        self.threshold().saturating_sub(self.toolbox.tokens).max(MIN_ROOM)
    }

    fn summary_tokens(&self) -> u64 {
        (self.room() / 8).min(MAX_SUMMARY_TOKENS)
    }

    fn tier(&self, result: &ToolResult) -> Tier {
        self.toolbox.find(&result.name).map_or(Tier::Hot, |tool| tool.tier)
    }

    fn summarise(&mut self) -> Result<String> {
        let model = self.model.for_compaction(self.cancel)?;
        let is_same_model = model.name() == self.model.name();
        let mut limit = if is_same_model {
            self.context_limit
        } else {
            model.context_limit().unwrap_or(self.context_limit)
        };
        let (system, mut overflows) = (profile::prompt("compact.md")?, 0);
        loop {
            // The rest is for the instructions, the summary, and a guess that is too low.
            let transcript = self.transcript(limit * 3 / 5);
            let words = self.summary_tokens() * 3 / 5;
            let messages = [Message::User(format!(
                "<conversation>\n{transcript}</conversation>\nWrite the summary now, in at most {words} words."
            ))];
            let generation = &Generation::default();
            let request = Request {
                system: &system,
                messages: &messages,
                tools: &[],
                forbid_calls: false,
                generation,
            };
            let tokens = size::of_text(&system) + size::of_messages(&messages);
            match Exchange::new(self, Activity::Compacting).ask(&model, &request, tokens) {
                Ok(reply) if reply.answer.text.trim().is_empty() => {
                    return Err(Error::invalid("the summary was empty"));
                }
                Ok(reply) => return Ok(reply.answer.text),
                Err(Error::Backend(error))
                    if matches!(error.kind, ErrorKind::Overflow) && overflows < MAX_OVERFLOWS =>
                {
                    (overflows, limit) = (overflows + 1, tokens.min(limit / 2));
                    if is_same_model {
                        self.lower_context_limit(tokens);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The history as text within `budget`. Cold results go first, then the longest messages are
    /// cut, and only then are the oldest left out. An earlier summary stays whole.
    fn transcript(&self, budget: u64) -> String {
        let is_cold = |message: &&Message| matches!(message, Message::Tool(result) if self.tier(result) == Tier::Cold);
        let is_note = |message: &&Message| matches!(message, Message::User(text) if text.starts_with(NOTE_OPENING));
        let (notes, others): (Vec<&Message>, Vec<&Message>) =
            self.history.iter().filter(|message| !is_cold(message)).partition(is_note);
        let earlier = size::clip(&notes.into_iter().map(describe).collect::<String>(), budget / 2);
        let budget = budget.saturating_sub(size::of_text(&earlier));

        let entries: Vec<String> = others.into_iter().map(describe).collect();
        let sizes: Vec<u64> = entries.iter().map(|entry| size::of_text(entry)).collect();
        let mut cap = budget;
        while cap > 40 && sizes.iter().map(|size| cap.min(*size)).sum::<u64>() > budget {
            cap = cap * 3 / 4;
        }
        earlier
            + &size::clip(
                &entries.iter().map(|entry| size::clip(entry, cap)).collect::<String>(),
                budget,
            )
    }

    /// Parts the history into what is replaced and the tail that is kept, within `budget`.
    fn split(&self, budget: u64) -> (&[Message], Vec<Message>) {
        let history = &self.history;
        let is_boundary = |index: &usize| !matches!(history.get(*index), Some(Message::Tool(_)));
        let wanted = if history.len() > TAIL_MESSAGES {
            history.len() - TAIL_MESSAGES
        } else {
            history.len() / 2
        };
        let first = (1..=wanted).rev().find(is_boundary).unwrap_or(wanted);
        let last = (0..history.len()).rev().find(is_boundary).unwrap_or(0);
        let aged = |(index, message): (usize, &Message)| match message {
            // The model has not yet seen the results that end the history.
            Message::Tool(result) if index < last && self.tier(result) != Tier::Hot => {
                let text =
                    if self.tier(result) == Tier::Cold { "[dropped]" } else { "[see the summary]" };
                Message::Tool(ToolResult {
                    text: text.into(),
                    images: Vec::new(),
                    ..result.clone()
                })
            }
            _ => message.clone(),
        };
        let tail_from = |start: usize| {
            history.iter().enumerate().skip(start).map(aged).collect::<Vec<Message>>()
        };
        for start in (first..=last).filter(is_boundary) {
            let mut tail = tail_from(start);
            if start == last {
                clip_results(&mut tail, budget);
            }
            if size::of_messages(&tail) <= budget {
                return (&history[..start], tail);
            }
        }
        (history, Vec::new())
    }

    fn note_for(&self, older: &[Message], summary: &str) -> Result<String> {
        let room = self.room();
        let mut note =
            format!("{NOTE_OPENING}\nEarlier messages were replaced by this summary.\n\n");
        note += &size::clip(summary.trim(), self.summary_tokens());

        note += "\n\nThe last of them, in brief:";
        let line_bytes = (room / 40).clamp(40, 160) as usize;
        for message in &older[older.len().saturating_sub(INDEXED_MESSAGES)..] {
            let line = match message {
                Message::Tool(result) if self.tier(result) != Tier::Hot => {
                    format!("result of {}", result.name)
                }
                _ => describe(message),
            };
            let words: Vec<&str> = text::head(&line, line_bytes).split_whitespace().collect();
            note += &format!("\n- {}", words.join(" "));
        }
        let skills = self.agent.state(|state| state.skills.join(", "));
        if !skills.is_empty() {
            note += &format!("\n\nSkills that you had loaded, and may load again: {skills}");
        }
        let plan = self.agent.home.plan()?;
        if !plan.trim().is_empty() {
            note += &format!("\n\nThe plan:\n{}", size::clip(plan.trim(), room / 5));
        }
        Ok(note + "\n</system-summary>")
    }
}

/// The user's latest messages within `budget`. The very latest is the task in hand, and stays whole.
fn recent_prompts(older: &[Message], mut budget: u64) -> Vec<Message> {
    let mut kept = Vec::new();
    for message in older.iter().rev() {
        let Message::User(text) = message else { continue };
        let tokens = size::of_message(message);
        if text.starts_with(OWN_VOICE) {
            continue;
        } else if tokens <= budget || kept.is_empty() && tokens <= budget.saturating_mul(5) {
            kept.push(message.clone());
            budget = budget.saturating_sub(tokens);
        } else {
            let room = if kept.is_empty() { budget * 5 } else { budget };
            kept.extend((room > 100).then(|| Message::User(size::clip(text, room))));
            break;
        }
    }
    kept.reverse();
    kept
}

/// Cuts the results of one answer until all of it fits `budget`, if that can be done.
fn clip_results(exchange: &mut [Message], budget: u64) {
    let Some((answer, results)) = exchange.split_first_mut() else { return };
    if size::of_message(answer) + size::of_messages(results) <= budget {
        return;
    }
    let share = budget.saturating_sub(size::of_message(answer)) / results.len().max(1) as u64;
    for message in results {
        if size::of_message(message) > share
            && let Message::Tool(result) = message
        {
            (result.text, result.images) = (size::clip(&result.text, share * 3 / 4), Vec::new());
        }
    }
}

fn describe(message: &Message) -> String {
    match message {
        Message::User(text) => format!("user: {text}\n"),
        Message::Tool(result) => format!("result of {}: {}\n", result.name, result.text),
        Message::Assistant(answer) => {
            let calls = answer
                .calls
                .iter()
                .map(|call| format!(" [calls {} {}]", call.name, call.arguments));
            format!("assistant: {}{}\n", answer.text, calls.collect::<String>())
        }
    }
}
