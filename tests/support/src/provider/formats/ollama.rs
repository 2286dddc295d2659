//! Ollama's own API.

use serde_json::{Value, json};

use super::{Event, Format, function_names};
use crate::provider::conversation::{Request, Turn, items, string};

pub static FORMAT: Format = Format { read, write };

fn read(request: &mut Request) -> Result<(), String> {
    let Request { body, turns, .. } = request;
    (request.model, request.tools) = (string(&body["model"]), function_names(body));
    for message in items(&body["messages"]) {
        let text = message["content"].as_str().ok_or("content must be a string")?.to_owned();
        turns.extend(message["thinking"].as_str().map(|thought| Turn::Thought(thought.into())));
        match message["role"].as_str() {
            Some("system") => request.system = text,
            Some("user") => turns.push(Turn::User(text)),
            Some("tool") => turns.push(Turn::Result { id: string(&message["tool_call_id"]), text }),
            _ => turns.extend((!text.is_empty()).then_some(Turn::Assistant(text))),
        }
        turns.extend(items(&message["images"]).iter().map(|image| Turn::Image(string(image))));
        turns.extend(items(&message["tool_calls"]).iter().map(|call| Turn::Call {
            id: string(&call["id"]),
            name: string(&call["function"]["name"]),
            arguments: call["function"]["arguments"].clone(),
        }));
    }
    Ok(())
}

fn write(_: &Request, event: Event<'_>) -> Vec<u8> {
    let line = match event {
        Event::Thought(thought) => {
            json!({"message": {"content": "", "thinking": thought}, "done": false})
        }
        Event::Text(text) => json!({"message": {"content": text}, "done": false}),
        Event::Call { name, arguments, .. } => {
            let function = json!({"name": name, "arguments": arguments.parse::<Value>().unwrap()});
            json!({"message": {"content": "", "tool_calls": [{"function": function}]}, "done": false})
        }
        Event::End { is_cut_off, usage, .. } => json!({
            "done": true,
            "done_reason": if is_cut_off { "length" } else { "stop" },
            "prompt_eval_count": usage.map(|(input, _)| input),
            "eval_count": usage.map(|(_, output)| output),
        }),
    };
    format!("{line}\n").into()
}
