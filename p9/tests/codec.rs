//! Seeded properties of the codec.
#![allow(clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use p9::codec::{Qid, Rmessage, Stat, Tmessage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The least that our server agrees to, and so the tightest bound.
const MSIZE: usize = 256;

thread_local!(static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) });

struct Measuring;

// SAFETY: it only notes a size and passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller keeps the contract that both allocators share.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

/// Values for every field of every message.
#[derive(Debug)]
struct Fields {
    words: [u32; 4],
    long: u64,
    short: u16,
    byte: u8,
    texts: [String; 4],
    names: Vec<String>,
    data: Vec<u8>,
}

prop_compose! {
    fn fields()(
        words: [u32; 4], long: u64, short: u16, byte: u8, texts: [String; 4],
        names in prop::collection::vec(any::<String>(), 0..=16), data: Vec<u8>,
    ) -> Fields {
        Fields { words, long, short, byte, texts, names, data }
    }
}

impl Fields {
    fn qid(&self) -> Qid {
        Qid { kind: self.byte, version: self.words[3], path: self.long }
    }

    fn stat(&self) -> Stat<&str> {
        let ([device, mode, accessed, modified], [name, a, b, c]) = (self.words, &self.texts);
        let (kind, qid, length) = (self.short, self.qid(), !self.long);
        Stat { kind, device, qid, mode, accessed, modified, length, name, users: [a, b, c] }
    }

    fn requests(&self) -> [Tmessage<'_>; 13] {
        let ([fid, other, ..], [uname, aname, ..]) = (self.words, &self.texts);
        [
            Tmessage::Version { msize: other, version: uname },
            Tmessage::Auth { afid: fid, uname, aname },
            Tmessage::Attach { fid, afid: other, uname, aname },
            Tmessage::Flush { oldtag: self.short },
            Tmessage::Walk {
                fid,
                newfid: other,
                names: self.names.iter().map(String::as_str).collect(),
            },
            Tmessage::Open { fid, mode: self.byte },
            Tmessage::Create { fid, name: uname, permissions: other, mode: self.byte },
            Tmessage::Read { fid, offset: self.long, count: other },
            Tmessage::Write { fid, offset: self.long, data: &self.data },
            Tmessage::Clunk { fid },
            Tmessage::Remove { fid },
            Tmessage::Stat { fid },
            Tmessage::Wstat { fid, stat: self.stat() },
        ]
    }

    fn replies(&self) -> [Rmessage<'_>; 14] {
        let (qid, number, text) = (self.qid(), self.words[0], &self.texts[0]);
        [
            Rmessage::Version { msize: number, version: text },
            Rmessage::Auth { qid },
            Rmessage::Attach { qid },
            Rmessage::Error { text },
            Rmessage::Flush,
            Rmessage::Walk { qids: vec![qid; self.names.len()] },
            Rmessage::Open { qid, iounit: number },
            Rmessage::Create { qid, iounit: number },
            Rmessage::Read { data: &self.data },
            Rmessage::Write { count: number },
            Rmessage::Clunk,
            Rmessage::Remove,
            Rmessage::Stat { stat: self.stat() },
            Rmessage::Wstat,
        ]
    }

    fn frames(&self) -> Vec<Vec<u8>> {
        let requests = self.requests().map(|message| message.encode(self.short).unwrap());
        let replies = self.replies().map(|message| message.encode(self.short).unwrap());
        requests.into_iter().chain(replies).collect()
    }
}

/// Whatever decodes must encode to the same bytes, and decoding must allocate next to nothing.
fn check_decoding(frame: &[u8]) {
    LARGEST_ALLOCATION.set(0);
    let (request, reply) = (Tmessage::decode(frame), Rmessage::decode(frame));
    assert!(LARGEST_ALLOCATION.get() <= MSIZE);
    if let Ok((tag, message)) = request {
        assert_eq!(message.encode(tag).unwrap(), frame);
    }
    if let Ok((tag, message)) = reply {
        assert_eq!(message.encode(tag).unwrap(), frame);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2000),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn every_message_round_trips(fields in fields(), tag: u16) {
        for message in fields.requests() {
            let frame = message.encode(tag).unwrap();
            prop_assert_eq!(Tmessage::decode(&frame), Ok((tag, message)));
        }
        for message in fields.replies() {
            let frame = message.encode(tag).unwrap();
            prop_assert_eq!(Rmessage::decode(&frame), Ok((tag, message)));
        }
    }

    #[test]
    fn a_damaged_frame_neither_panics_nor_allocates(fields in fields(), place: prop::sample::Index, byte: u8) {
        for frame in fields.frames() {
            let place = place.index(frame.len());
            prop_assert!(Tmessage::decode(&frame[..place]).is_err() && Rmessage::decode(&frame[..place]).is_err());
            for byte in [byte, 0xff] {
                let mut damaged = frame.clone();
                damaged[place] = byte;
                check_decoding(&damaged);
            }
        }
    }

    #[test]
    fn nor_does_any_body(body: Vec<u8>) {
        for kind in 98..=128 {
            let size = (7 + body.len() as u32).to_le_bytes();
            check_decoding(&[&size[..], &[kind, 1, 0], &body].concat());
        }
    }
}

#[test]
fn the_bytes_are_the_manuals() {
    let version = Tmessage::Version { msize: 8192, version: "9P2000" };
    assert_eq!(version.encode(0xffff).unwrap(), b"\x13\0\0\0\x64\xff\xff\0\x20\0\0\x06\09P2000");

    // Rstat counts the entry twice.
    let frame = Rmessage::Stat { stat: Stat { name: "/", ..Stat::UNTOUCHED } }.encode(1).unwrap();
    assert_eq!((frame.len(), &frame[7..11]), (59, &[50, 0, 48, 0][..]));
}

#[test]
fn a_string_too_long_to_count_is_refused() {
    assert!(Rmessage::Error { text: &"x".repeat(65_536) }.encode(0).is_err());
}
