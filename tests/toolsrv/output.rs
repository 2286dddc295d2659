//! From what a tool prints to the result that the model gets.

use serde_json::json;

use crate::rig::{Calls, Rig, assert_has};

fn named_file(result: &str) -> &str {
    let note = result.lines().find(|line| line.starts_with("[cut here")).unwrap();
    note.split(' ').find(|word| word.starts_with('/')).unwrap()
}

#[test]
fn a_gigabyte_costs_little_memory_and_little_disk() {
    let rig = Rig::start();
    let agent = rig.agent("");
    let toolsrv = agent.toolsrv();
    let result = agent.shell("echo first; head -c 1000000000 /dev/zero; echo; echo last");
    assert!(
        result.starts_with("first\n") && result.ends_with("\nlast") && result.len() <= 30 << 10
    );
    assert_has(&result, "has 1000000012 bytes, the first 16777216 in /");
    assert_eq!(std::fs::metadata(named_file(&result)).unwrap().len(), 16 << 20);
    for server in [toolsrv, rig.daemon().unwrap()] {
        assert!(server.status("VmHWM") < 40 << 10, "{} KiB", server.status("VmHWM"));
    }
    assert_eq!(agent.shell("echo next"), "next");
}

#[test]
fn the_agent_can_read_what_was_cut() {
    let rig = Rig::start();
    let agent = rig.agent("");
    let result = agent.shell("seq 200000 | sed 's/$/ é/'");
    assert!(result.starts_with("1 é\n2 é\n") && result.ends_with("\n200000 é"));
    assert!(!result.contains("\n100000 é") && !result.contains('\u{fffd}'));
    let middle = json!({"path": named_file(&result), "offset": 100_000, "limit": 1});
    assert_has(&agent.call("file_read", middle), "100000 é");
}

#[test]
fn a_failure_has_both_streams_and_its_status_within_the_limit() {
    let rig = Rig::start();
    rig.meta("quiet", json!({"cmd": "echo result; echo chatter >&2"}));
    rig.meta("fails", json!({"cmd": "echo partial; echo why >&2; exit 3"}));
    rig.meta("loud", json!({"cmd": "seq 100000; seq 100000 | sed s/^/e/ >&2; exit 4"}));
    let agent = rig.agent_with(&["quiet", "fails", "loud"]);
    let results = agent.calls(&["quiet", "fails", "loud"].map(|tool| (tool, json!({}))));
    assert_eq!(results[0], "result\n");
    assert!(results[1].ends_with("partial\nwhy\nexit status 3"), "{}", results[1]);
    assert!(results[2].ends_with("\ne100000\nexit status 4") && results[2].len() <= 31 << 10);
    assert_has(&results[2], "\n100000\ne1\n");
}

#[test]
fn invalid_utf8_is_replaced_within_the_limit() {
    let rig = Rig::start();
    let agent = rig.agent("");
    assert_eq!(agent.shell(r"printf 'a\377\303b'"), "a\u{fffd}\u{fffd}b");
    let swollen = agent.shell(r"head -c 20000 /dev/zero | tr '\0' '\377'");
    assert!(swollen.len() <= 30 << 10 && swollen.contains("has 20000 bytes, all in"));
}

#[test]
fn content_blocks_become_text_and_images_unless_a_tool_only_passes_them_on() {
    let rig = Rig::start();
    let data = "iVBORw0KGgoA".to_owned() + &"QUJD".repeat(50_000);
    let image = json!({"type": "image", "mimeType": "image/png", "data": data});
    rig.write(
        "blocks",
        json!({"content": [{"type": "text", "text": "a chart"}, image]}).to_string(),
    );
    rig.meta("chart", json!({"cmd": "cat blocks"}));
    let agent = rig.agent_with(&["chart"]);

    let last_request = || rig.provider.requests().pop().unwrap().body.to_string();
    assert!(agent.shell("cat blocks").starts_with(r#"{"content":[{"type":"text""#));
    assert!(!last_request().contains("data:image/png"));
    agent.begin("chart", json!({}));
    assert_eq!(agent.wait(), "ok");
    assert!(last_request().contains(&format!("data:image/png;base64,{data}")));
    assert!(last_request().contains(r#""a chart"#));
}
