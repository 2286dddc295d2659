//! A running `ollie-httpgw`, and ways to call it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::Value;
use support::{Process, World};

pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Gateway {
    child: Child,
    /// What it printed at start.
    pub link: String,
    /// `127.0.0.1:PORT`
    pub host: String,
    pub token: String,
}

/// A response, which may still be arriving.
pub struct Answer {
    pub status: u16,
    pub head: String,
    input: BufReader<TcpStream>,
}

impl Gateway {
    pub fn start(world: &World) -> Self {
        Self::listening(world, "127.0.0.1:0")
    }

    pub fn listening(world: &World, address: &str) -> Self {
        let mut command = world.command("ollie-httpgw");
        let mut child = command.args(["--listen", address]).stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let host = link.split('/').nth(2).unwrap().to_owned();
        let token = world.read(world.config().join("token")).trim().to_owned();
        Self { child, link, host, token }
    }

    pub fn threads(&self) -> usize {
        Process::find(self.child.id() as i32).unwrap().threads()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.host)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "", "")
    }

    pub fn post(&self, path: &str, body: &str) -> Answer {
        self.call("POST", path, "", body)
    }

    /// With the token. Each line of `headers` ends in CRLF.
    pub fn call(&self, method: &str, path: &str, headers: &str, body: &str) -> Answer {
        let headers = format!("Authorization: Bearer {}\r\n{headers}", self.token);
        self.anonymous(method, path, &headers, body)
    }

    /// In HTTP/1.0, so that the body comes as it is. curl covers chunks.
    pub fn anonymous(&self, method: &str, path: &str, headers: &str, body: &str) -> Answer {
        let (host, length) = (&self.host, body.len());
        Answer::read(self.send(&format!(
            "{method} /{path} HTTP/1.0\r\nHost: {host}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        )))
    }

    /// Sends exactly this, and no more.
    pub fn raw(&self, request: &str) -> Answer {
        let stream = self.send(request);
        stream.shutdown(Shutdown::Write).unwrap();
        Answer::read(stream)
    }

    pub fn send(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Answer {
    pub fn read(stream: TcpStream) -> Self {
        let mut answer = Self { status: 0, head: String::new(), input: BufReader::new(stream) };
        answer.head = answer.until("\r\n\r\n");
        answer.status = answer.head.split(' ').nth(1).unwrap().parse().unwrap();
        answer
    }

    /// Reads on to the line that ends with `end`.
    #[track_caller]
    pub fn until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            assert_ne!(self.input.read_line(&mut text).unwrap(), 0, "no {end:?} in {text:?}");
        }
        text
    }

    /// The rest of the body, of a response that must have this status.
    #[track_caller]
    pub fn expect(mut self, status: u16) -> String {
        let mut body = String::new();
        self.input.read_to_string(&mut body).unwrap();
        assert_eq!(self.status, status, "{body}");
        body
    }

    #[track_caller]
    pub fn json(self) -> Value {
        assert!(self.head.contains("Content-Type: application/json"), "{}", self.head);
        serde_json::from_str(&self.expect(200)).unwrap()
    }
}
