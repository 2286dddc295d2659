//! OpenAI's chat completions.

use serde_json::{Value, json};

use super::conversation::{Request, Turn, items, string};

pub fn read(request: &mut Request) -> Result<(), String> {
    let body = &request.body;
    request.tools =
        items(&body["tools"]).iter().map(|tool| string(&tool["function"]["name"])).collect();
    for message in items(&body["messages"]) {
        let text = string(&message["content"]);
        match message["role"].as_str() {
            Some("system") => request.system = text,
            Some("user") if message["content"].is_string() => request.turns.push(Turn::User(text)),
            Some("user") => {
                request.turns.extend(items(&message["content"]).iter().filter_map(|part| {
                    let (_, data) = part["image_url"]["url"].as_str()?.split_once(";base64,")?;
                    Some(Turn::Image(data.into()))
                }))
            }
            Some("tool") => {
                request.turns.push(Turn::Result { id: string(&message["tool_call_id"]), text })
            }
            Some("assistant") => {
                let calls = items(&message["tool_calls"]);
                if !text.is_empty() {
                    request.turns.push(Turn::Assistant(text));
                } else if calls.is_empty() {
                    return Err("an assistant message has neither content nor tool calls".into());
                }
                request.turns.extend(calls.iter().map(|call| Turn::Call {
                    id: string(&call["id"]),
                    name: string(&call["function"]["name"]),
                    arguments: string(&call["function"]["arguments"]).parse().unwrap_or_default(),
                }));
            }
            role => return Err(format!("unknown role {role:?}")),
        }
    }
    Ok(())
}

pub fn text(text: &str) -> String {
    delta(&json!({"content": text}), None)
}

pub fn call(index: usize, id: &str, name: &str, arguments: &str) -> String {
    let function = json!({"name": name, "arguments": arguments});
    let call = json!({"index": index, "id": id, "type": "function", "function": function});
    delta(&json!({"tool_calls": [call]}), None)
}

pub fn end(reason: &str, usage: Option<(u64, u64)>) -> String {
    let usage = usage.map(|(input, output)| {
        let usage = json!({"prompt_tokens": input, "completion_tokens": output});
        format!("data: {}\n\n", json!({"choices": [], "usage": usage}))
    });
    delta(&json!({}), Some(reason)) + &usage.unwrap_or_default() + "data: [DONE]\n\n"
}

fn delta(delta: &Value, finish: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
    let chunk = json!({"id": "scripted", "object": "chat.completion.chunk", "model": "scripted", "choices": [choice]});
    format!("data: {chunk}\n\n")
}
