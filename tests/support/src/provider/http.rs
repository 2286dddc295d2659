//! As much of an HTTP/1.1 server as the provider needs.

use std::io::{self, BufRead, Write};
use std::time::Instant;

use super::Request;

pub fn read_request(stream: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut lines = Vec::new();
    for line in stream.lines() {
        match line? {
            line if line.is_empty() => break,
            line => lines.push(line),
        }
    }
    let Some((first, headers)) = lines.split_first() else { return Ok(None) };
    let mut words = first.split(' ').map(str::to_owned);
    let headers = headers.iter().filter_map(|line| line.split_once(':'));
    let mut request = Request {
        method: words.next().unwrap_or_default(),
        path: words.next().unwrap_or_default(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect(),
        body: serde_json::Value::Null,
        size: 0,
        received: Instant::now(),
        turns: Vec::new(),
        system: String::new(),
        tools: Vec::new(),
    };
    request.size = request.header("content-length").and_then(|size| size.parse().ok()).unwrap_or(0);
    let mut body = vec![0; request.size];
    stream.read_exact(&mut body)?;
    request.received = Instant::now();
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(Some(request))
}

pub fn write_whole(stream: &mut impl Write, status: u16, body: &str) -> io::Result<()> {
    let length = body.len();
    let head = format!("content-type: application/json\r\ncontent-length: {length}");
    stream.write_all(format!("HTTP/1.1 {status} Scripted\r\n{head}\r\n\r\n{body}").as_bytes())
}

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// An empty chunk ends the body.
pub fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}
