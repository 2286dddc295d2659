//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Event, Format, halves, image_data, named, require, signature};
use crate::provider::conversation::{Request, Turn, items, string};

pub static FORMAT: Format = Format { read, write };

fn read(request: &mut Request) -> Result<(), String> {
    let body = request.body.clone();
    request.model = string(&body["model"]);
    request.system = string(&body["instructions"]);
    let functions = items(&body["tools"]).iter().filter(|tool| tool["type"] == "function");
    request.tools = functions.map(|tool| string(&tool["name"])).collect();
    let input = items(&body["input"]);
    // OpenAI refuses only an id that came with reasoning. Which did is not kept here, so ollie is
    // held to more than that, and a peer in the benchmark to less.
    let is_peer = request.header("originator").is_some();
    for (index, item) in input.iter().enumerate() {
        let id = string(&item["call_id"]);
        match item["type"].as_str() {
            Some("reasoning") => {
                let sealed = signature(request, &string(&item["id"]));
                require(
                    item["encrypted_content"] == sealed,
                    "The encrypted content could not be verified.",
                )?;
                let is_followed = input.get(index + 1).is_some_and(|next| next["role"] != "user");
                require(
                    is_followed,
                    "Item of type 'reasoning' was provided without its required following item.",
                )?;
                request.turns.push(Turn::Thought(string(&item["summary"][0]["text"])));
            }
            Some("function_call") => {
                let has_reasoned = input[..index].iter().any(|item| item["type"] == "reasoning");
                require(
                    item["id"].is_null() || has_reasoned || is_peer,
                    "Item was provided without its required 'reasoning' item.",
                )?;
                let arguments = string(&item["arguments"]).parse().unwrap_or_default();
                request.turns.push(Turn::Call { id, name: string(&item["name"]), arguments });
            }
            Some("function_call_output") => {
                request.turns.push(Turn::Result { id, text: string(&item["output"]) })
            }
            _ => {
                for part in items(&item["content"]) {
                    request.turns.push(match (item["role"].as_str(), part["type"].as_str()) {
                        (Some("user" | "developer"), Some("input_text")) => {
                            Turn::User(string(&part["text"]))
                        }
                        (Some("user"), Some("input_image")) => {
                            Turn::Image(image_data(&part["image_url"]).ok_or("bad image_url")?)
                        }
                        (Some("assistant"), Some("output_text")) => {
                            Turn::Assistant(string(&part["text"]))
                        }
                        kind => return Err(format!("invalid content {kind:?}")),
                    });
                }
            }
        }
    }
    Ok(())
}

fn write(request: &Request, event: Event<'_>) -> Vec<u8> {
    let item = |stage: &str, index: usize, item: &Value| {
        json!({
            "type": format!("response.output_item.{stage}"),
            "output_index": index,
            "item": item,
        })
    };
    let delta = |kind: &str, index: usize, delta: &str| {
        json!({
            "type": format!("response.{kind}.delta"),
            "output_index": index,
            "delta": delta,
        })
    };
    named(&match event {
        Event::Thought(thought) => {
            let id = format!("rs_{}", request.number);
            let early = json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "not yet"});
            let summary = json!([{"type": "summary_text", "text": thought}]);
            let done = json!({
                "type": "reasoning",
                "id": id,
                "summary": summary,
                "encrypted_content": signature(request, &id),
            });
            vec![
                item("added", 0, &early),
                delta("reasoning_summary_text", 0, thought),
                item("done", 0, &done),
            ]
        }
        Event::Text(text) => vec![delta("output_text", 1, text)],
        Event::Call { index, id, name, arguments } => {
            let call = |arguments| {
                json!({
                    "type": "function_call",
                    "id": format!("fc_{id}"),
                    "call_id": id,
                    "name": name,
                    "arguments": arguments,
                })
            };
            let [first, second] =
                halves(arguments).map(|half| delta("function_call_arguments", index + 2, half));
            vec![
                item("added", index + 2, &call("")),
                first,
                second,
                item("done", index + 2, &call(arguments)),
            ]
        }
        Event::End { is_cut_off, usage, .. } => {
            let status = if is_cut_off { "incomplete" } else { "completed" };
            let response = json!({
                "id": format!("resp_{}", request.number),
                "status": status,
                "output": [],
                "incomplete_details": is_cut_off.then(|| json!({"reason": "max_output_tokens"})),
                "usage": usage.map(|(input, output)| json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output})),
            });
            vec![json!({"type": format!("response.{status}"), "response": response})]
        }
    })
}
