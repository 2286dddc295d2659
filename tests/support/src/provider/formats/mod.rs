//! The wire formats. Each reads a request, refusing what its vendor does, and writes a reply.

mod anthropic;
mod chat;
mod codewhisperer;
mod gemini;
mod ollama;
mod responses;

use serde_json::{Value, json};

use super::conversation::{items, string};
use super::{Reply, Request};
pub use codewhisperer::frame;

pub struct Format {
    pub read: fn(&mut Request) -> Result<(), String>,
    pub write: fn(&Request, Event<'_>) -> Vec<u8>,
}

pub enum Event<'a> {
    Thought(&'a str),
    Text(&'a str),
    Call { index: usize, id: String, name: &'a str, arguments: &'a str },
    End { has_calls: bool, is_cut_off: bool, usage: Option<(u64, u64)> },
}

/// Nothing if the request is not for a model's reply.
pub fn of(request: &Request) -> Option<&'static Format> {
    match request.path.split('?').next()? {
        "/v1/chat/completions" | "/chat/completions" => Some(&chat::FORMAT),
        "/v1/responses" | "/responses" => Some(&responses::FORMAT),
        "/v1/messages" => Some(&anthropic::FORMAT),
        "/api/chat" => Some(&ollama::FORMAT),
        path if path.starts_with("/v1beta/models/") => Some(&gemini::FORMAT),
        _ => request
            .header("x-amz-target")?
            .ends_with(".GenerateAssistantResponse")
            .then_some(&codewhisperer::FORMAT),
    }
}

/// A list of one model, with no context size.
pub fn models(request: &Request) -> Reply {
    Reply::json(&match request.path.split('?').next().unwrap_or_default() {
        "/v1/models" | "/models" => json!({"object": "list", "data": [{"id": "scripted"}]}),
        "/v1beta/models" => json!({"models": [{"name": "models/scripted"}]}),
        "/api/tags" => json!({"models": [{"name": "scripted"}]}),
        "/api/show" => json!({"capabilities": ["completion", "tools"]}),
        "/" => json!({"models": [{"modelId": "scripted"}]}),
        _ => return Reply::error(404, "404 page not found"),
    })
}

/// Holds only for this model and for what it signs.
fn signature(request: &Request, signed: &str) -> String {
    format!("sig{:x}", base::text::fingerprint(format!("{} {signed}", request.model).as_bytes()))
}

/// The tools as OpenAI declares them, and Ollama after it.
fn function_names(body: &Value) -> Vec<String> {
    items(&body["tools"]).iter().map(|tool| string(&tool["function"]["name"])).collect()
}

fn require(holds: bool, refusal: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(refusal.into()) }
}

fn data(event: &Value) -> Vec<u8> {
    format!("data: {event}\n\n").into()
}

/// Events that are named after their type.
fn named(events: &[Value]) -> Vec<u8> {
    let write =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    events.iter().map(write).collect::<String>().into()
}

/// Arguments in two fragments, as they are streamed.
fn halves(arguments: &str) -> [&str; 2] {
    arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2)).into()
}

fn image_data(url: &Value) -> Option<String> {
    Some(url.as_str()?.strip_prefix("data:image/")?.split_once(";base64,")?.1.into())
}
