//! Amazon's CodeWhisperer service and its binary event stream.

use serde_json::{Value, json};

use super::{Event, Format, halves, require, signature};
use crate::provider::conversation::{Request, Turn, items, string};

pub static FORMAT: Format = Format { read, write };

/// All that the service says of any mistake.
const IMPROPER: &str = "Improperly formed request.";

fn read(request: &mut Request) -> Result<(), String> {
    let state = request.body["conversationState"].clone();
    let current = &state["currentMessage"]["userInputMessage"];
    request.model = string(&current["modelId"]);
    let tools = items(&current["userInputMessageContext"]["tools"]).iter();
    request.tools = tools.map(|tool| string(&tool["toolSpecification"]["name"])).collect();
    require(request.header("content-type") == Some("application/x-amz-json-1.0"), IMPROPER)?;
    for (index, entry) in
        items(&state["history"]).iter().chain([&state["currentMessage"]]).enumerate()
    {
        if index % 2 == 0 {
            read_user(request, &entry["userInputMessage"])?;
        } else {
            read_assistant(request, &entry["assistantResponseMessage"])?;
        }
    }
    Ok(())
}

fn read_user(request: &mut Request, message: &Value) -> Result<(), String> {
    let text = string(&message["content"]);
    require(!text.is_empty(), IMPROPER)?;
    let results = items(&message["userInputMessageContext"]["toolResults"]);
    request.turns.extend(results.iter().map(|result| Turn::Result {
        id: string(&result["toolUseId"]),
        text: string(&result["content"][0]["text"]),
    }));
    request.turns.extend(
        items(&message["images"])
            .iter()
            .map(|image| Turn::Image(string(&image["source"]["bytes"]))),
    );
    // Results must come with some text, so a filler is not the user's speech.
    request.turns.extend((results.is_empty() || text != "(continue)").then_some(Turn::User(text)));
    Ok(())
}

fn read_assistant(request: &mut Request, message: &Value) -> Result<(), String> {
    let text = message["content"].as_str().ok_or(IMPROPER)?;
    if let Some(reasoning) = message["reasoningContent"].get("reasoningText") {
        let thought = string(&reasoning["text"]);
        require(
            reasoning["signature"] == signature(request, &thought),
            "Invalid `signature` in `thinking` block",
        )?;
        request.turns.push(Turn::Thought(thought));
    }
    request.turns.extend((!text.is_empty()).then(|| Turn::Assistant(text.into())));
    for call in items(&message["toolUses"]) {
        let name = string(&call["name"]);
        require(request.tools.contains(&name), IMPROPER)?;
        request.turns.push(Turn::Call {
            id: string(&call["toolUseId"]),
            name,
            arguments: call["input"].clone(),
        });
    }
    Ok(())
}

fn write(request: &Request, event: Event<'_>) -> Vec<u8> {
    let events = |name: &str, payloads: &[Value]| {
        payloads
            .iter()
            .flat_map(|payload| {
                frame(&[(":message-type", "event"), (":event-type", name)], payload)
            })
            .collect()
    };
    match event {
        Event::Thought(thought) => events(
            "reasoningContentEvent",
            &[json!({"text": thought}), json!({"signature": signature(request, thought)})],
        ),
        Event::Text(text) => events("assistantResponseEvent", &[json!({"content": text})]),
        Event::Call { id, name, arguments, .. } => {
            let [first, second] =
                halves(arguments).map(|half| json!({"toolUseId": id, "name": name, "input": half}));
            events(
                "toolUseEvent",
                &[first, second, json!({"toolUseId": id, "name": name, "stop": true})],
            )
        }
        Event::End { usage, .. } => {
            let usage = usage.map(
                |(input, output)| json!({"uncachedInputTokens": input, "outputTokens": output}),
            );
            events("metadataEvent", &[json!({"tokenUsage": usage})])
        }
    }
}

/// One frame with these string headers, after one header of every other type.
pub fn frame(strings: &[(&str, &str)], payload: &Value) -> Vec<u8> {
    let mut headers = Vec::new();
    for (kind, length) in [(0, 0), (1, 0), (2, 1), (3, 2), (4, 4), (5, 8), (6, 2), (8, 8), (9, 16)]
    {
        headers.extend([1, b'a' + kind, kind].into_iter().chain(vec![0; length]));
    }
    for (name, value) in strings {
        let length = (value.len() as u16).to_be_bytes();
        headers.extend(
            [&[name.len() as u8], name.as_bytes(), &[7], &length, value.as_bytes()].concat(),
        );
    }
    let payload = payload.to_string();
    let mut frame = [16 + headers.len() + payload.len(), headers.len()]
        .map(|length| (length as u32).to_be_bytes())
        .concat();
    frame.extend(crc32(&frame));
    frame.extend(headers.into_iter().chain(payload.bytes()));
    frame.extend(crc32(&frame));
    frame
}

/// Bit by bit from its definition, so as to share no code with what it checks.
fn crc32(bytes: &[u8]) -> [u8; 4] {
    let shift = |sum: u32, _| if sum & 1 == 1 { (sum >> 1) ^ 0xedb8_8320 } else { sum >> 1 };
    (!bytes.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), shift))).to_be_bytes()
}
