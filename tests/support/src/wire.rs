//! A connection on which a test chooses every fid, tag and byte.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use p9::codec::{self, NO_FID, NO_TAG, Qid, Rmessage, Tmessage};

use crate::World;
use crate::system::PATIENCE;

pub struct Wire {
    stream: UnixStream,
    frame: Vec<u8>,
}

impl Wire {
    /// Before any version.
    pub fn bare(world: &World) -> Self {
        let stream = world.dial().unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream, frame: Vec::new() }
    }

    /// With the root as fid 0, and the msize that `9p` asks for.
    pub fn attached(world: &World) -> Self {
        let mut wire = Self::bare(world);
        wire.send(NO_TAG, &Tmessage::Version { msize: 8192, version: codec::VERSION });
        wire.receive();
        let attach = Tmessage::Attach { fid: 0, afid: NO_FID, uname: "glenda", aname: "" };
        assert!(matches!(wire.call(&attach), Rmessage::Attach { .. }));
        wire
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, tag: u16, message: &Tmessage<'_>) {
        self.send_bytes(&message.encode(tag).unwrap());
    }

    #[track_caller]
    pub fn receive(&mut self) -> (u16, Rmessage<'_>) {
        let mut header = [0; codec::HEADER_SIZE];
        self.stream.read_exact(&mut header).unwrap();
        self.frame = header.to_vec();
        self.frame.resize(codec::peek(&header).0, 0);
        self.stream.read_exact(&mut self.frame[header.len()..]).unwrap();
        Rmessage::decode(&self.frame).unwrap()
    }

    /// Sends with tag 0, and insists that the next reply is to that.
    #[track_caller]
    pub fn call(&mut self, message: &Tmessage<'_>) -> Rmessage<'_> {
        self.send(0, message);
        let (tag, reply) = self.receive();
        assert_eq!(tag, 0, "{reply:?}");
        reply
    }

    #[track_caller]
    pub fn refusal(&mut self, message: &Tmessage<'_>) -> String {
        match self.call(message) {
            Rmessage::Error { text } => text.to_owned(),
            reply => panic!("{message:?} was answered with {reply:?}"),
        }
    }

    /// Walks from the root.
    #[track_caller]
    pub fn walk(&mut self, newfid: u32, path: &str) -> Vec<Qid> {
        let names = path.split('/').filter(|name| !name.is_empty()).collect();
        match self.call(&Tmessage::Walk { fid: 0, newfid, names }) {
            Rmessage::Walk { qids } => qids,
            reply => panic!("{path}: {reply:?}"),
        }
    }

    #[track_caller]
    pub fn open(&mut self, fid: u32, path: &str, mode: u8) {
        self.walk(fid, path);
        let reply = self.call(&Tmessage::Open { fid, mode });
        assert!(matches!(reply, Rmessage::Open { .. }), "{path}: {reply:?}");
    }

    #[track_caller]
    pub fn read(&mut self, fid: u32, offset: u64, count: u32) -> Vec<u8> {
        match self.call(&Tmessage::Read { fid, offset, count }) {
            Rmessage::Read { data } => data.to_vec(),
            reply => panic!("{reply:?}"),
        }
    }

    #[track_caller]
    pub fn write(&mut self, fid: u32, data: impl AsRef<[u8]>) {
        let data = data.as_ref();
        let reply = self.call(&Tmessage::Write { fid, offset: 0, data });
        assert_eq!(reply, Rmessage::Write { count: data.len() as u32 });
    }

    #[track_caller]
    pub fn clunk(&mut self, fid: u32) {
        assert_eq!(self.call(&Tmessage::Clunk { fid }), Rmessage::Clunk);
    }

    /// Closes our half, and returns when the server has closed its own.
    pub fn hang_up(mut self) {
        let _ = self.stream.shutdown(std::net::Shutdown::Write);
        self.await_hang_up();
    }

    #[track_caller]
    pub fn await_hang_up(&mut self) {
        let ended = self.stream.read_to_end(&mut Vec::new());
        assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    }
}
