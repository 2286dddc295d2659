//! An agent's files, as its owner uses them.

use p9::{Access, Client, File};

#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    /// `session/S`
    pub session: String,
    pub id: String,
}

/// A stream, and all that has come of it.
pub struct Follower {
    file: File,
    seen: Vec<u8>,
    /// Where the last thing that was waited for ended.
    passed: usize,
}

impl Agent {
    pub fn new(client: Client, session: &str, id: &str) -> Self {
        Self { client, session: session.into(), id: id.into() }
    }

    /// The same agent on another connection, as after a restart.
    pub fn through(&self, client: Client) -> Self {
        Self { client, ..self.clone() }
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/agent/{}/{file}", self.session, self.id)
    }

    /// Runs a turn.
    pub fn ask(&self, prompt: &str) -> p9::Result<String> {
        self.client.rdwr(&self.path("prompt"), prompt)
    }

    /// Submits a turn and does not wait.
    #[track_caller]
    pub fn submit(&self, prompt: &str) {
        self.write("prompt", prompt).unwrap();
    }

    pub fn ctl(&self, command: &str) -> p9::Result<String> {
        self.client.rdwr(&self.path("ctl"), command)
    }

    /// The last outcome, once it is idle.
    #[track_caller]
    pub fn wait(&self) -> String {
        self.ctl("wait").unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        self.client.read(&self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) -> p9::Result<()> {
        self.client.write(&self.path(file), text)
    }

    /// One value of a `key=value` file such as `stats`.
    #[track_caller]
    pub fn value(&self, file: &str, key: &str) -> String {
        let text = self.read(file);
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("no {key} in {text}")).to_owned()
    }

    #[track_caller]
    pub fn follow(&self, file: &str) -> Follower {
        Follower::open(&self.client, &self.path(file))
    }
}

impl Follower {
    #[track_caller]
    pub fn open(client: &Client, path: &str) -> Self {
        Self { file: client.open(path, Access::Read).unwrap(), seen: Vec::new(), passed: 0 }
    }

    /// Reads on until `text` has come, and gives what came from the last call up to its end.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        loop {
            let fresh = &self.seen[self.passed..];
            if let Some(start) = fresh.windows(text.len()).position(|part| part == text.as_bytes())
            {
                self.passed += start + text.len();
                return String::from_utf8_lossy(&fresh[..start + text.len()]).into_owned();
            }
            match self.file.read() {
                Ok(piece) if !piece.is_empty() => self.seen.extend(piece),
                end => panic!("{end:?} before {text:?}, after: {}", String::from_utf8_lossy(fresh)),
            }
        }
    }

    /// Reads to the end, and gives what came after the last call.
    #[track_caller]
    pub fn rest(mut self) -> String {
        self.seen.extend(self.file.read_to_end().unwrap());
        String::from_utf8_lossy(&self.seen[self.passed..]).into_owned()
    }
}
