//! As much of an HTTP/1.1 server as the provider needs.

use std::io::{self, BufRead};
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
        model: String::new(),
        number: 0,
    };
    request.size = request.header("content-length").and_then(|size| size.parse().ok()).unwrap_or(0);
    let mut body = vec![0; request.size];
    stream.read_exact(&mut body)?;
    request.received = Instant::now();
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(Some(request))
}

pub fn head(status: u16, headers: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status} Scripted\r\ntransfer-encoding: chunked\r\n{headers}\r\n").into()
}

/// An empty chunk ends the body.
pub fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}
