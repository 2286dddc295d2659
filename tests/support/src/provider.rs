//! A model provider on loopback that says what a test tells it to, and refuses what real ones do.

mod chat;
mod conversation;
mod http;
mod reply;

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use base::{Cancel, Monitor, lock};
use serde_json::json;

pub use conversation::{Request, Turn};
pub use crossbeam_channel as channel;
pub use reply::{Gate, Reply};

/// How long a test waits for an event before it fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// Stops listening when dropped.
pub struct Provider {
    address: SocketAddr,
    server: Arc<Server>,
}

struct Server {
    answer: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    log: Monitor<Log>,
    stopped: Cancel,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    count: usize,
    forgetful: bool,
    refusals: Vec<String>,
}

impl Provider {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("a bound address");
        // Hundreds of agents may dial at once, and a full backlog costs them a second each.
        nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXCONN).expect("listen");
        let server = Arc::new(Server {
            answer: Box::new(answer),
            log: Monitor::default(),
            stopped: Cancel::new(),
        });
        let accepting = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if accepting.stopped.is_cancelled() {
                    break;
                }
                let server = accepting.clone();
                thread::spawn(move || stream.set_nodelay(true).and_then(|()| server.serve(stream)));
            }
        });
        Self { address, server }
    }

    /// Gives one reply a request, in order.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(Vec::from_iter(replies).into_iter());
        let over = || Reply::error(400, r#"{"error":{"message":"script is over"}}"#);
        Self::start(move |_| lock(&replies).next().unwrap_or_else(over))
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests for a model's reply, without those for the list of models.
    pub fn requests(&self) -> Vec<Request> {
        self.server.log.with(|log| log.requests.clone())
    }

    pub fn wait_for_requests(&self, count: usize) {
        self.wait_for(&format!("{count} requests"), |log| log.count >= count);
    }

    /// Why it refused requests, as a real provider would have.
    pub fn refusals(&self) -> Vec<String> {
        self.server.log.with(|log| log.refusals.clone())
    }

    /// Keeps no request from now on.
    pub fn forget_requests(&self) {
        self.server.log.with(|log| log.forgetful = true);
    }

    fn wait_for(&self, what: &str, done: impl Fn(&Log) -> bool) {
        let deadline = Some(Instant::now() + PATIENCE);
        let seen =
            self.server.log.wait_until(&Cancel::new(), deadline, |log| done(log).then_some(()));
        assert!(seen == Ok(Some(())), "the provider never saw {what}");
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.stopped.cancel();
        // Wakes the thread that accepts.
        drop(TcpStream::connect(self.address));
    }
}

impl Server {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while let Some(mut request) = http::read_request(&mut stream)? {
            let stream = stream.get_mut();
            if request.method == "GET" {
                let models = json!({"object": "list", "data": [{"id": "scripted"}]});
                http::write_whole(stream, 200, &models.to_string())?;
                continue;
            }
            let verdict = chat::read(&mut request).and_then(|()| request.check_pairs());
            let number = self.log.update(|log| {
                log.count += 1;
                log.refusals.extend(verdict.clone().err());
                if !log.forgetful {
                    log.requests.push(request.clone());
                }
                log.count
            });
            let reply = match verdict {
                Ok(()) => (self.answer)(&request),
                Err(reason) => Reply::error(400, json!({"error": {"message": reason}})),
            };
            reply.send(stream, number, &self.stopped)?;
        }
        Ok(())
    }
}
