//! The rules of man9, and the habits of `9p`, 9pfuse and v9fs, message by message.
#![allow(clippy::unwrap_used)]

use p9::codec::{NO_FID, NO_TAG, OPEN_TRUNCATE, Rmessage, Stat, Tmessage};
use support::provider::{Gate, Provider, Reply};
use support::{Agent, Wire, World};

const READ: u8 = 0;
const WRITE: u8 = 1;
const READ_WRITE: u8 = 2;

/// An agent whose model answers `heard PROMPT`.
fn echoing() -> (Provider, World, Agent, Wire) {
    let provider = Provider::start(|request| Reply::text(format!("heard {}", request.last_user())));
    let world = World::serving(&provider);
    let (agent, wire) = (world.agent(""), Wire::attached(&world));
    (provider, world, agent, wire)
}

fn read(fid: u32) -> Tmessage<'static> {
    Tmessage::Read { fid, offset: 0, count: 4096 }
}

#[test]
fn versions_are_answered_as_each_client_needs() {
    let (_provider, world, ..) = echoing();
    let mut wire = Wire::bare(&world);
    assert_eq!(wire.refusal(&Tmessage::Clunk { fid: 0 }), "no version has been agreed");
    let cases = [
        ("9P2000", 8192, "9P2000", 8192),
        ("9P2000.L", 131_096, "9P2000", 131_096),
        ("9P2000.u", u32::MAX, "9P2000", 1 << 20),
        ("9P1999", 8192, "unknown", 8192),
    ];
    for (version, msize, answer, agreed) in cases {
        wire.send(NO_TAG, &Tmessage::Version { msize, version });
        assert_eq!(wire.receive(), (NO_TAG, Rmessage::Version { msize: agreed, version: answer }));
    }
}

#[test]
fn a_version_resets_fids_and_waiting_requests() {
    let (_provider, world, _, mut wire) = echoing();
    wire.open(1, "eventwait", READ);
    wire.send(7, &read(1));
    wire.send(NO_TAG, &Tmessage::Version { msize: 8192, version: "9P2000" });
    assert_eq!(wire.receive().0, NO_TAG);
    world.agent("");
    assert_eq!(wire.refusal(&Tmessage::Stat { fid: 0 }), "unknown fid");
    wire.send(7, &Tmessage::Attach { fid: 1, afid: NO_FID, uname: "nobody", aname: "" });
    assert!(matches!(wire.receive(), (7, Rmessage::Attach { .. })));
}

#[test]
fn what_is_not_offered_is_an_error_and_the_connection_goes_on() {
    let (_provider, _world, _, mut wire) = echoing();
    let auth = Tmessage::Auth { afid: 9, uname: "glenda", aname: "" };
    assert_eq!(wire.refusal(&auth), "authentication not required");
    let create = Tmessage::Create { fid: 0, name: "x", permissions: 0o666, mode: WRITE };
    assert_eq!(wire.refusal(&create), "permission denied");
    // plan9port's Topenfd, and a Tclunk with a byte too many.
    for frame in [&b"\x0c\0\0\0\x62\x05\0\0\0\0\0\0"[..], b"\x0c\0\0\0\x78\x05\0\0\0\0\0\0"] {
        wire.send_bytes(frame);
        assert!(matches!(wire.receive(), (5, Rmessage::Error { .. })));
    }
    assert_eq!(wire.walk(1, "help").len(), 1);
}

#[test]
fn a_frame_of_an_impossible_size_ends_only_its_connection() {
    let (_provider, world, agent, _) = echoing();
    for size in [0u32, 6, 8193, u32::MAX] {
        let mut wire = Wire::attached(&world);
        wire.send_bytes(&[&size.to_le_bytes()[..], &[118, 1, 0]].concat());
        assert!(matches!(wire.receive().1, Rmessage::Error { text } if text.contains("8192")));
        wire.await_hang_up();
    }
    assert_eq!(agent.read("state"), "idle\n");
}

#[test]
fn a_waiting_read_holds_up_nothing_and_a_flushed_one_consumes_nothing() {
    let (_provider, _world, agent, mut wire) = echoing();
    wire.open(1, &agent.path("chat"), READ);
    wire.send(7, &read(1));
    wire.send(7, &Tmessage::Stat { fid: 0 });
    assert_eq!(wire.receive(), (7, Rmessage::Error { text: "duplicate tag" }));
    assert_eq!(wire.walk(2, "help").len(), 1);

    assert_eq!(wire.call(&Tmessage::Flush { oldtag: 7 }), Rmessage::Flush);
    assert_eq!(wire.call(&Tmessage::Flush { oldtag: 99 }), Rmessage::Flush);
    agent.ask("one").unwrap();
    assert!(wire.read(1, 0, 4096).starts_with(b"one\nheard one\n"));
}

#[test]
fn a_reply_that_races_its_flush_comes_first_or_never() {
    let (_provider, _world, agent, mut wire) = echoing();
    wire.open(1, &agent.path("chat"), READ);
    let mut seen = Vec::new();
    std::thread::scope(|threads| {
        let talker = threads.spawn(|| (0..300).for_each(|_| drop(agent.ask("/name").unwrap())));
        while !talker.is_finished() {
            wire.send(7, &read(1));
            wire.send(8, &Tmessage::Flush { oldtag: 7 });
            wire.send(9, &Tmessage::Flush { oldtag: 8 });
            let mut tags = Vec::new();
            while tags.last() != Some(&9) {
                let (tag, reply) = wire.receive();
                tags.push(tag);
                if let Rmessage::Read { data } = reply {
                    seen.extend_from_slice(data);
                }
            }
            assert!(tags == [8, 9] || tags == [7, 8, 9], "{tags:?}");
        }
    });
    let whole = agent.ctl("transcript").unwrap();
    while seen.len() < whole.len() {
        seen.extend(wire.read(1, 0, 4096));
    }
    assert_eq!(String::from_utf8(seen).unwrap(), whole);
}

#[test]
fn a_flushed_read_of_a_prompt_neither_loses_nor_repeats_the_turn() {
    let gate = Gate::new();
    let provider = Provider::script([Reply::text("done").after(&gate)]);
    let world = World::serving(&provider);
    let (agent, mut wire) = (world.agent(""), Wire::attached(&world));
    wire.open(1, &agent.path("prompt"), READ_WRITE);
    wire.write(1, "go");
    wire.send(7, &read(1));
    assert_eq!(wire.call(&Tmessage::Flush { oldtag: 7 }), Rmessage::Flush);
    gate.open();
    assert_eq!(wire.read(1, 0, 4096), b"done");
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn a_clunk_ends_the_reads_that_wait_on_its_fid() {
    let (_provider, _world, _, mut wire) = echoing();
    wire.open(1, "eventwait", READ);
    wire.send(7, &read(1));
    wire.send(8, &Tmessage::Clunk { fid: 1 });
    let mut tags = [wire.receive().0, wire.receive().0];
    tags.sort();
    assert_eq!(tags, [7, 8]);
}

#[test]
fn walks_follow_the_manual() {
    let (_provider, _world, _, mut wire) = echoing();
    let walk =
        |fid, newfid, names: &[&'static str]| Tmessage::Walk { fid, newfid, names: names.to_vec() };
    assert_eq!(wire.walk(1, ""), []);
    assert_eq!(wire.refusal(&walk(0, 1, &["help"])), "fid already in use");
    assert_eq!(wire.refusal(&walk(0, 2, &["nothing", "help"])), "file does not exist");
    assert_eq!(wire.refusal(&walk(0, 2, &[".."; 17])), "too many names in a walk");

    // A short walk changes no fid, not even its own.
    assert_eq!(wire.walk(2, "session/nothing/id").len(), 1);
    assert_eq!(wire.refusal(&Tmessage::Stat { fid: 2 }), "unknown fid");
    wire.call(&walk(1, 1, &["session", "nothing"]));
    assert!(
        matches!(wire.call(&Tmessage::Stat { fid: 1 }), Rmessage::Stat { stat } if stat.name == "/")
    );
    wire.call(&walk(1, 1, &["help"]));
    assert_eq!(wire.refusal(&walk(1, 2, &["x"])), "not a directory");

    let qids = wire.walk(2, &["session/..", &"/..".repeat(14)].concat());
    assert!(qids.len() == 16 && qids[1..].iter().all(|qid| *qid == qids[1]) && qids[0] != qids[1]);
    wire.open(3, "session", READ);
    assert_eq!(wire.refusal(&walk(3, 4, &[])), "fid is open");
    assert_eq!(wire.refusal(&Tmessage::Open { fid: 3, mode: READ }), "fid is open");
}

#[test]
fn opens_reads_and_writes_need_the_right_mode() {
    let (_provider, _world, _, mut wire) = echoing();
    wire.walk(1, "help");
    assert_eq!(wire.refusal(&read(1)), "file not open");
    assert_eq!(wire.refusal(&Tmessage::Open { fid: 1, mode: WRITE }), "permission denied");
    assert_eq!(wire.refusal(&Tmessage::Open { fid: 0, mode: WRITE }), "Is a directory");
    wire.open(2, "ctl", READ);
    assert_eq!(
        wire.refusal(&Tmessage::Write { fid: 2, offset: 0, data: b"kill" }),
        "file not open for that"
    );
    wire.open(3, "ctl", WRITE);
    assert_eq!(wire.refusal(&read(3)), "file not open for that");
}

#[test]
fn a_directory_is_read_in_whole_entries_from_where_the_last_read_ended() {
    let (_provider, world, agent, mut wire) = echoing();
    wire.open(1, &agent.path(""), READ);
    let (mut offset, mut names) = (0, Vec::new());
    loop {
        // v9fs asks again with whatever room is left.
        assert_eq!(wire.read(1, offset, 10), b"");
        let data = wire.read(1, offset, 150);
        let mut rest = data.as_slice();
        while !rest.is_empty() {
            names.push(Stat::take_entry(&mut rest).unwrap().name.to_owned());
        }
        offset += data.len() as u64;
        if data.is_empty() {
            break;
        }
    }
    let listed = world.client().list(&agent.path("")).unwrap();
    assert_eq!(names, listed.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>());
    assert!(names.len() > 10 && listed[0] == world.client().stat(&agent.path("id")).unwrap());
    assert!(
        wire.refusal(&Tmessage::Read { fid: 1, offset: 3, count: 4096 }).starts_with("bad offset")
    );
    assert!(!wire.read(1, 0, 150).is_empty());
}

#[test]
fn clunk_and_remove_free_the_fid_even_when_they_fail() {
    let (_provider, _world, agent, mut wire) = echoing();
    wire.walk(1, "help");
    assert_eq!(wire.refusal(&Tmessage::Remove { fid: 1 }), "permission denied");
    wire.open(1, &agent.path("prompt"), WRITE | OPEN_TRUNCATE);
    wire.write(1, "");
    assert_eq!(wire.refusal(&Tmessage::Clunk { fid: 1 }), "empty prompt");
    assert_eq!(wire.refusal(&Tmessage::Clunk { fid: 1 }), "unknown fid");
    // `9p` says nothing of a failed clunk.
    assert!(agent.read("log").contains("a prompt was refused: empty prompt"));
}

#[test]
fn a_wstat_is_all_or_nothing_and_a_mounts_truncation_changes_nothing() {
    let (_provider, world, agent, mut wire) = echoing();
    let plan = format!("{}/plan", agent.session);
    agent.client.write(&plan, "- [ ] keep").unwrap();
    wire.open(1, &plan, WRITE);
    let changes =
        [Stat::UNTOUCHED, Stat { length: 0, modified: 1, accessed: 1, ..Stat::UNTOUCHED }];
    for stat in changes {
        assert_eq!(wire.call(&Tmessage::Wstat { fid: 1, stat }), Rmessage::Wstat);
    }
    // As `test -w` does.
    wire.clunk(1);
    assert_eq!(agent.client.read(&plan).unwrap(), "- [ ] keep");

    let (before, taken) = (agent.read("name"), world.agent_in(&agent.session, "name=taken"));
    wire.walk(1, &agent.path(""));
    let rename =
        |name, mode| Tmessage::Wstat { fid: 1, stat: Stat { name, mode, ..Stat::UNTOUCHED } };
    assert_eq!(wire.refusal(&rename("other", 0o700)), "permission denied");
    assert_eq!(wire.refusal(&rename("taken", u32::MAX)), "file exists");
    assert_eq!((agent.read("name"), taken.read("name")), (before, "taken\n".into()));
    assert_eq!(wire.call(&rename("other", u32::MAX)), Rmessage::Wstat);
    assert_eq!(agent.read("name"), "other\n");
}

#[test]
fn a_message_cut_anywhere_is_delivered_once_and_whole() {
    let (provider, _world, agent, mut wire) = echoing();
    let text = "é日本🙂\nline ".repeat(1500) + "end";
    wire.open(1, &agent.path("prompt"), WRITE | OPEN_TRUNCATE);
    text.as_bytes().chunks(4096).for_each(|piece| wire.write(1, piece));
    assert_eq!(agent.read("log"), "");
    wire.clunk(1);
    assert_eq!(agent.wait(), "ok");
    assert_eq!(
        provider.requests().iter().map(|request| request.last_user()).collect::<Vec<_>>(),
        [text]
    );
}

#[test]
fn a_hang_up_or_a_refused_write_delivers_nothing() {
    let (provider, world, agent, mut wire) = echoing();
    wire.open(1, &agent.path("prompt"), WRITE);
    wire.write(1, "half a prom");
    wire.hang_up();

    // A mount clunks as usual after a write has failed.
    let mut wire = Wire::attached(&world);
    wire.open(1, &agent.path("prompt"), WRITE);
    wire.write(1, "good start");
    let refusal = wire.refusal(&Tmessage::Write { fid: 1, offset: 0, data: b"caf\xe9 " });
    assert!(refusal.starts_with("not UTF-8 at byte 13"), "{refusal}");
    assert_eq!(wire.refusal(&Tmessage::Clunk { fid: 1 }), refusal);

    assert_eq!(agent.ask("whole").unwrap(), "heard whole");
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn a_command_acts_at_each_write_unless_the_client_had_to_cut_it() {
    let (provider, _world, agent, mut wire) = echoing();
    wire.open(1, &agent.path("ctl"), WRITE);
    wire.write(1, "name first");
    assert_eq!(agent.read("name"), "first\n");
    let refusal = wire.refusal(&Tmessage::Write { fid: 1, offset: 0, data: b"stpo\n" });
    assert_eq!(refusal, "unknown command stpo; did you mean stop?");
    wire.write(1, "name second\nmodel other\n");
    assert_eq!(
        (agent.read("name"), agent.value("cfg", "model")),
        ("second\n".into(), "other".into())
    );

    let text = "stop\né".repeat(2000);
    format!("inject {text}").as_bytes().chunks(4096).for_each(|piece| wire.write(1, piece));
    agent.ask("go").unwrap();
    assert_eq!(provider.requests()[0].last_user(), text);
}

#[test]
fn rdwr_serves_a_client_that_reads_first_and_once() {
    let (sender, tokens) = crossbeam_channel::unbounded();
    let provider =
        Provider::script([Reply::tokens(tokens), Reply::text("second"), Reply::text("third")]);
    let world = World::serving(&provider);
    let mut wire = Wire::attached(&world);
    wire.open(1, "generate", READ_WRITE);
    assert_eq!(wire.read(1, 0, 4096), b"");
    wire.write(1, "first");
    wire.send(7, &read(1));
    ["in ", "three ", "pieces"]
        .into_iter()
        .for_each(|token| sender.send(token.to_owned()).unwrap());
    drop(sender);
    assert_eq!(wire.receive(), (7, Rmessage::Read { data: b"in three pieces" }));

    // A mount reads on from the write's offset. The rest of this reply is then dropped.
    wire.write(1, "again");
    assert_eq!(wire.read(1, 500, 3), b"sec");
    wire.write(1, "and again");
    assert_eq!((wire.read(1, 0, 4096), wire.read(1, 0, 4096)), (b"third".to_vec(), Vec::new()));
}

#[test]
fn a_write_passes_a_read_that_waits_on_the_same_fid() {
    let (_provider, _world, agent, mut wire) = echoing();
    wire.open(1, &agent.path("feed"), READ_WRITE);
    wire.send(7, &read(1));
    wire.write(1, "as `9p con` does");
    agent.write("feed", "news").unwrap();
    assert_eq!(wire.receive(), (7, Rmessage::Read { data: b"news\n" }));
}

#[test]
fn a_text_is_one_snapshot_and_only_texts_honour_offsets() {
    let (_provider, _world, agent, mut wire) = echoing();
    agent.write("name", "before").unwrap();
    wire.open(1, &agent.path("name"), READ);
    assert_eq!(wire.read(1, 0, 3), b"bef");
    agent.write("name", "later").unwrap();
    assert_eq!((wire.read(1, 3, 99), wire.read(1, u64::MAX, 99)), (b"ore\n".to_vec(), Vec::new()));
    assert_eq!(wire.read(1, 0, 99), b"later\n");

    agent.ask("xyz").unwrap();
    wire.open(2, &agent.path("chat"), READ);
    // One byte at a time is how a stream can be followed on v9fs.
    assert_eq!([wire.read(2, 77, 1), wire.read(2, 0, 1), wire.read(2, 0, 1)].concat(), b"xyz");
}

#[test]
fn no_reply_is_larger_than_msize() {
    let (_provider, _world, agent, mut wire) = echoing();
    agent.ask(&"word ".repeat(4000)).unwrap();
    wire.open(1, &agent.path("log"), READ);
    assert_eq!(wire.read(1, 0, u32::MAX).len(), 8192 - 24);
}
