//! A conversation in no provider's form. Journals store these types, so a field may be added,
//! with a default, but never renamed or given another meaning.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    User(String),
    Assistant(Answer),
    Tool(ToolResult),
}

/// What a model said in one reply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Never empty, and unique within its answer.
    pub id: String,
    pub name: String,
    /// Fresh from a backend, whatever the model wrote. In a history, always a JSON object.
    pub arguments: String,
}

/// A model's reasoning, with what its provider wants sent back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// The backend and model that made it. No other is shown it, as signatures hold only there.
    pub maker: String,
    /// The part that people can read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Signatures and encrypted items, in a shape that belongs to the maker's wire format.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub echo: Value,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call that this answers.
    pub call: String,
    pub name: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub mime_type: String,
    /// In Base64.
    pub data: String,
}

impl Message {
    /// As `ctl context` shows it, in the words that scripts know from chat completions. What is
    /// only for a provider, signatures and image data, is left out.
    pub fn shown(&self) -> Value {
        match self {
            Self::User(text) => json!({ "role": "user", "content": text }),
            Self::Assistant(Answer { text, calls, reasoning }) => {
                let mut shown = json!({ "role": "assistant", "content": text });
                if !calls.is_empty() {
                    shown["tool_calls"] = json!(calls);
                }
                if let Some(reasoning) =
                    reasoning.as_ref().filter(|reasoning| !reasoning.text.is_empty())
                {
                    shown["reasoning"] = json!(reasoning.text);
                }
                shown
            }
            Self::Tool(ToolResult { call, name, text, images, failed }) => json!({
                "role": "tool", "content": text, "tool_call_id": call, "name": name,
                "failed": failed, "images": images.len(),
            }),
        }
    }
}
