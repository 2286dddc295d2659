//! What a model turns out not to accept. No table of models stays true, so a refusal that names
//! something we can do without is answered by asking again without it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use base::{lock, text};

use super::config::{Api, Dialect};
use super::failure::Failure;
use super::wire::{Prompt, Turn};
use super::{ErrorKind, Generation};
use crate::message::{Message, Reasoning};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quirks {
    pub wants_completion_tokens: bool,
    pub wants_adaptive_thinking: bool,
    pub wants_responses: bool,
    /// Mistral's rules: short call ids, and roles that take turns.
    pub wants_strict_turns: bool,
    pub refuses_stream_options: bool,
    pub refuses_sampling: bool,
    pub refuses_thinking: bool,
    pub refuses_images: bool,
    pub refuses_echo_field: bool,
}

/// How one request is to differ from what was asked for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Changes {
    pub quirks: Quirks,
    /// The reasoning of this many messages, from the start, is left out.
    pub void_messages: usize,
    output_limit: Option<u64>,
}

/// The changes that worked, so that later requests are not refused first.
#[derive(Default)]
pub struct Lessons {
    quirks: Mutex<BTreeMap<String, Quirks>>,
    /// Fingerprints of the last reasoning in each request whose signatures were refused.
    void: Mutex<VecDeque<u64>>,
}

const VOID_KEPT: usize = 1024;
/// With less room than this for a reply, it is the prompt that must shrink.
const LEAST_OUTPUT: u64 = 256;

impl Changes {
    pub fn apply(&self, generation: &Generation) -> Generation {
        let mut generation = generation.clone();
        for limit in [&mut generation.max_tokens, &mut generation.max_completion_tokens] {
            *limit = limit.map(|asked| self.output_limit.unwrap_or(asked));
        }
        if self.quirks.refuses_sampling {
            generation = generation.without_sampling();
        }
        if self.quirks.refuses_thinking { generation.without_reasoning() } else { generation }
    }

    /// What to try after `prompt` met with `failure`, if anything.
    pub fn after(self, failure: &Failure, prompt: &Prompt<'_>, messages: usize) -> Option<Self> {
        let (mut next, generation) = (self, &prompt.generation);
        let says = |phrases: &[&str]| failure.mentions(phrases);
        let is_chat = prompt.api == Api::Chat;
        let echoes = prompt
            .turns
            .iter()
            .any(|turn| matches!(turn, Turn::Assistant(said) if said.reasoning.is_some()));
        let quirks = &mut next.quirks;
        match failure.kind {
            ErrorKind::Overflow if failure.status == Some(413) && self.output_limit.is_none() => {
                next.output_limit = lower_limit(generation.output_limit()?, &failure.detail);
            }
            // llama.cpp answers 500 for these two.
            ErrorKind::Invalid | ErrorKind::Server
                if prompt.has_images() && says(&["image", "vision", "multimodal"]) =>
            {
                quirks.refuses_images = true;
            }
            ErrorKind::Invalid | ErrorKind::Server
                if is_chat
                    && says(&[
                        "must alternate",
                        "role 'user' after role 'tool'",
                        "length of 9",
                        "length 9",
                    ]) =>
            {
                quirks.wants_strict_turns = true;
            }
            ErrorKind::Invalid => {
                if echoes
                    && says(&[
                        "signature",
                        "encrypted",
                        "`thinking`",
                        "type 'reasoning'",
                        "reasoning_opaque",
                    ])
                {
                    next.void_messages = messages;
                }
                quirks.refuses_echo_field |= is_chat
                    && echoes
                    && says(&["reasoning_content", "'reasoning'", "\"reasoning\""])
                    && !says(&["must be passed", "missing"]);
                quirks.refuses_stream_options |= is_chat && says(&["stream_options"]);
                quirks.wants_completion_tokens |= is_chat
                    && generation.max_tokens.is_some()
                    && says(&["'max_completion_tokens' instead"]);
                quirks.wants_responses |=
                    prompt.dialect == Dialect::Copilot && says(&["/chat/completions endpoint"]);
                quirks.wants_adaptive_thinking |=
                    generation.reasons() == Some(true) && says(&["adaptive"]);
                quirks.refuses_thinking |=
                    generation.reasons().is_some() && says(&["does not support thinking"]);
                quirks.refuses_thinking |= says(&["encrypted content is not supported"]);
                quirks.refuses_sampling |= *generation != generation.clone().without_sampling()
                    && says(&["temperature", "top_p", "top_k"])
                    && says(&["support", "deprecated", "cannot both"]);
            }
            _ => {}
        }
        Some(next).filter(|next| *next != self)
    }
}

impl Lessons {
    pub fn forget(&self) {
        lock(&self.quirks).clear();
    }

    pub fn recall(&self, model: &str, messages: &[Message]) -> Changes {
        let void = lock(&self.void).clone();
        let is_void = |message| {
            reasoning(message).is_some_and(|reasoning| void.contains(&fingerprint(reasoning)))
        };
        let last_void = if void.is_empty() { None } else { messages.iter().rposition(is_void) };
        Changes {
            quirks: lock(&self.quirks).get(model).copied().unwrap_or_default(),
            void_messages: last_void.map_or(0, |index| index + 1),
            output_limit: None,
        }
    }

    pub fn learn(&self, model: &str, messages: &[Message], changes: &Changes) {
        // One image may be refused for its size or kind, which says nothing of the next.
        lock(&self.quirks).insert(model.into(), Quirks { refuses_images: false, ..changes.quirks });
        if let Some(last) = messages.iter().take(changes.void_messages).rev().find_map(reasoning) {
            let mut void = lock(&self.void);
            void.push_front(fingerprint(last));
            void.truncate(VOID_KEPT);
        }
    }
}

fn reasoning(message: &Message) -> Option<&Reasoning> {
    if let Message::Assistant(answer) = message { answer.reasoning.as_ref() } else { None }
}

fn fingerprint(reasoning: &Reasoning) -> u64 {
    text::fingerprint(reasoning.echo.to_string().as_bytes())
}

/// Groq counts the output limit against the minute's tokens, and says `Limit 6000, Requested 9000`.
fn lower_limit(limit: u64, detail: &str) -> Option<u64> {
    let figure = |label| {
        let (_, rest) = detail.split_once(label)?;
        rest.split(|character: char| !character.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    let excess =
        figure("Requested ").zip(figure("Limit ")).map(|(asked, most)| asked.saturating_sub(most));
    Some(limit.saturating_sub(excess.unwrap_or(limit - limit / 4)))
        .filter(|lower| *lower >= LEAST_OUTPUT)
}
