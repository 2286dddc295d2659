//! Serves a declared tree on one connection.
//!
//! One thread at a time reads the connection, and answers each request itself before it reads the
//! next. So requests start in the order they were sent, and most need no second thread. A handler
//! that is about to wait says so ([`Request::waiting`]), and the reading passes to another thread.

mod fids;
mod waiting;

use std::cell::{Cell, RefCell};
use std::io::{self, BufReader, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use base::{Cancel, lock, text};

use self::fids::Fids;
pub use self::waiting::MAX_WAITING;
use self::waiting::{Ticket, Waiting};
use crate::codec::{self, HEADER_SIZE, Rmessage, Tmessage};
use crate::tree::{Account, Charge, Node, Request};
use crate::{Error, Result, Stream};

const MAX_MSIZE: u32 = 1 << 20;
const MIN_MSIZE: u32 = 256;
/// The largest frame that is taken from a client that has not attached.
const GREETING_SIZE: u32 = 8192;

/// What a client said when it attached. Only `proof` and secrets can grant anything.
pub struct Claim<'a> {
    pub uname: &'a str,
    pub aname: &'a str,
    /// What it wrote to its authentication fid.
    pub proof: &'a str,
}

/// Whether Tauth is offered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Auth {
    None,
    Proof,
}

type Attach<'a> = &'a (dyn Fn(&Claim<'_>) -> Result<Node> + Sync);

/// Returns when the client has hung up and its last request has ended.
pub fn serve(stream: &Stream, auth: Auth, attach: Attach<'_>) {
    let connection = Connection {
        stream,
        input: Mutex::new(BufReader::with_capacity(1024, stream)),
        output: Mutex::new(()),
        crew: Mutex::new(Crew { has_reader: false, has_spare: false, is_over: false }),
        spare: Condvar::new(),
        msize: AtomicU32::new(0),
        account: Account::default(),
        fids: Fids::new(auth, attach),
        waiting: Mutex::default(),
    };
    thread::scope(|threads| connection.work(threads));
}

struct Connection<'a> {
    stream: &'a Stream,
    input: Mutex<BufReader<&'a Stream>>,
    /// Held while a reply is written. A client that does not read blocks only its own threads.
    output: Mutex<()>,
    crew: Mutex<Crew>,
    spare: Condvar,
    /// Zero until a version has been agreed.
    msize: AtomicU32,
    account: Account,
    fids: Fids<'a>,
    waiting: Mutex<Waiting>,
}

/// One spare thread is kept, so that a client which follows a stream does not start one a read.
struct Crew {
    has_reader: bool,
    has_spare: bool,
    is_over: bool,
}

/// A frame's tag, and the frame unless it had to be skipped.
type Incoming = (u16, Result<(Vec<u8>, Option<Charge>)>);

impl Connection<'_> {
    fn work<'scope>(&'scope self, threads: &'scope thread::Scope<'scope, '_>) {
        while self.become_reader() {
            let mut is_reader = true;
            while is_reader {
                match self.receive() {
                    Ok((tag, Ok((frame, _charge)))) => {
                        is_reader = self.handle(tag, &frame, threads)
                    }
                    Ok((tag, Err(error))) => self.send(&self.error(tag, &error)),
                    Err(_) => return self.hang_up(),
                }
            }
        }
    }

    /// Waits to take over the reading, unless another thread already waits for that.
    fn become_reader(&self) -> bool {
        let mut crew = lock(&self.crew);
        if crew.has_spare {
            return false;
        }
        crew.has_spare = true;
        let is_taken = |crew: &mut Crew| crew.has_reader && !crew.is_over;
        crew = self.spare.wait_while(crew, is_taken).unwrap_or_else(PoisonError::into_inner);
        (crew.has_spare, crew.has_reader) = (false, true);
        !crew.is_over
    }

    fn pass_reading_on<'scope>(
        &'scope self,
        threads: &'scope thread::Scope<'scope, '_>,
    ) -> Result<()> {
        let mut crew = lock(&self.crew);
        if !crew.has_spare {
            let builder = thread::Builder::new().stack_size(base::STACK_SIZE);
            builder.spawn_scoped(threads, || self.work(threads))?;
        }
        crew.has_reader = false;
        drop(crew);
        self.spare.notify_one();
        Ok(())
    }

    fn hang_up(&self) {
        self.stream.shut_down();
        lock(&self.crew).is_over = true;
        self.spare.notify_one();
        self.reset();
    }

    fn reset(&self) {
        let _no_reply_is_half_way = lock(&self.output);
        lock(&self.waiting).abandon_all();
        self.fids.clear();
    }

    fn receive(&self) -> io::Result<Incoming> {
        let input = &mut *lock(&self.input);
        let mut header = [0; HEADER_SIZE];
        input.read_exact(&mut header)?;
        let (size, tag) = codec::peek(&header);
        let msize = self.msize().filter(|_| self.fids.has_attached()).unwrap_or(GREETING_SIZE);
        if !(HEADER_SIZE..=msize as usize).contains(&size) {
            // There is no telling where the next frame starts.
            let reason = format!("bad message size {size}: the limit is {msize}");
            self.send(&self.error(tag, &Error::Refused(reason)));
            return Err(io::ErrorKind::InvalidData.into());
        }
        // Small frames pass free, or a connection that holds too much could not even clunk.
        let charge = (size > GREETING_SIZE as usize).then(|| self.account.charge(size));
        match charge.transpose() {
            Ok(charge) => {
                let mut frame = vec![0; size];
                frame[..HEADER_SIZE].copy_from_slice(&header);
                input.read_exact(&mut frame[HEADER_SIZE..])?;
                Ok((tag, Ok((frame, charge))))
            }
            Err(error) => {
                // Of a write that is skipped, its file must hear, or it would deliver the rest.
                let mut fid = [0; 4];
                input.read_exact(&mut fid)?;
                let rest = (size - HEADER_SIZE - fid.len()) as u64;
                io::copy(&mut input.take(rest), &mut io::sink())?;
                self.fids.spoil(u32::from_le_bytes(fid), &error);
                Ok((tag, Err(error)))
            }
        }
    }

    /// Answers one request, and says whether this thread is still the reader.
    fn handle<'scope>(
        &'scope self,
        tag: u16,
        frame: &[u8],
        threads: &'scope thread::Scope<'scope, '_>,
    ) -> bool {
        let reply = match (Tmessage::decode(frame).map(|(_, message)| message), self.msize()) {
            (Err(error), _) => Err(error.into()),
            (Ok(Tmessage::Version { msize, version }), _) => self.agree(tag, msize, version),
            (Ok(_), None) => Err(Error::refused("no version has been agreed")),
            (Ok(_), _) if lock(&self.waiting).holds(tag) => Err(Error::refused("duplicate tag")),
            (Ok(Tmessage::Flush { oldtag }), _) => {
                if lock(&self.waiting).flush(oldtag, tag) {
                    return true;
                }
                Rmessage::Flush.encode(tag).map_err(Error::from)
            }
            (Ok(message), Some(msize)) => return self.dispatch(tag, &message, msize, threads),
        };
        self.send(&reply.unwrap_or_else(|error| self.error(tag, &error)));
        true
    }

    fn agree(&self, tag: u16, msize: u32, version: &str) -> Result<Vec<u8>> {
        self.reset();
        self.msize.store(0, Ordering::Relaxed);
        if msize < MIN_MSIZE {
            return Err(Error::refused(format_args!("msize too small: the least is {MIN_MSIZE}")));
        }
        let msize = msize.min(MAX_MSIZE);
        if version.split('.').next() != Some(codec::VERSION) {
            return Ok(Rmessage::Version { msize, version: "unknown" }.encode(tag)?);
        }
        self.msize.store(msize, Ordering::Relaxed);
        Ok(Rmessage::Version { msize, version: codec::VERSION }.encode(tag)?)
    }

    fn dispatch<'scope>(
        &'scope self,
        tag: u16,
        message: &Tmessage<'_>,
        msize: u32,
        threads: &'scope thread::Scope<'scope, '_>,
    ) -> bool {
        let fid = fids::subject(message);
        let node = fid.and_then(|fid| self.fids.node(fid));
        if let Tmessage::Clunk { fid } | Tmessage::Remove { fid } = message {
            lock(&self.waiting).interrupt(*fid);
        }
        let ticket: RefCell<Option<Ticket>> = RefCell::new(None);
        let wait_guard: Cell<Option<Box<dyn Send>>> = Cell::new(None);
        let step_aside = || -> Result<Cancel> {
            if let Some(ticket) = &*ticket.borrow() {
                return Ok(ticket.cancel.clone());
            }
            let entered = lock(&self.waiting).enter(tag, fid)?;
            self.pass_reading_on(threads)
                .inspect_err(|_| drop(lock(&self.waiting).leave(&entered)))?;
            let cancel = ticket.borrow_mut().insert(entered).cancel.clone();
            wait_guard.set(node.as_ref().map(Node::begin_wait).transpose()?);
            Ok(cancel)
        };
        let is_read = matches!(message, Tmessage::Read { .. });
        let request = Request { account: &self.account, step_aside: &step_aside, is_read };
        let answer = AssertUnwindSafe(|| self.fids.answer(tag, message, msize, &request));
        let reply = catch_unwind(answer).unwrap_or_else(|_| Err(Error::refused("internal error")));
        drop(wait_guard);
        let is_interrupted = matches!(reply, Err(Error::Interrupted));
        let reply = reply.unwrap_or_else(|error| self.error(tag, &error));
        match ticket.into_inner() {
            Some(ticket) => self.finish(&ticket, reply, is_interrupted),
            None => {
                self.send(&reply);
                return true;
            }
        }
        false
    }

    /// Answers a request that waited, and then the flushes of it.
    ///
    /// It leaves the table only once this thread holds the output. A Tflush that no longer finds
    /// it there therefore cannot be answered first, which would break a v9fs mount.
    fn finish(&self, ticket: &Ticket, mut reply: Vec<u8>, is_interrupted: bool) {
        let _turn = lock(&self.output);
        let Some(flushes) = lock(&self.waiting).leave(ticket) else { return };
        if is_interrupted && !flushes.is_empty() {
            reply.clear();
        }
        reply.extend(flushes.into_iter().flat_map(|tag| Rmessage::Flush.encode(tag)).flatten());
        self.write(&reply);
    }

    fn send(&self, frame: &[u8]) {
        let _turn = lock(&self.output);
        self.write(frame);
    }

    fn write(&self, frames: &[u8]) {
        if (&mut &*self.stream).write_all(frames).is_err() {
            // The reader sees this as a hang-up, and clears up.
            self.stream.shut_down();
        }
    }

    fn error(&self, tag: u16, error: &Error) -> Vec<u8> {
        let room = self.msize().unwrap_or(MIN_MSIZE).min(GREETING_SIZE) as usize - HEADER_SIZE - 2;
        let reason = error.to_string();
        Rmessage::Error { text: text::head(&reason, room) }.encode(tag).unwrap_or_default()
    }

    fn msize(&self) -> Option<u32> {
        Some(self.msize.load(Ordering::Relaxed)).filter(|msize| *msize != 0)
    }
}
