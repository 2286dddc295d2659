//! The first use: with nothing configured, and `scripts/run` as far as it goes without a download.

use serde_json::json;
use support::provider::{Provider, Reply};
use support::{Output, World, require};

use crate::rig::assert_has;

fn run(world: &World) -> Output {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/run");
    world.run(script, &[support::programs().to_str().unwrap()], "")
}

#[test]
fn it_uses_the_users_backend_and_leaves_no_daemon() {
    let provider = Provider::start(|request| match request.results().len() {
        0 => Reply::call("file_write", json!({"path": "hello.txt", "content": "Hi there"})),
        _ => Reply::text("Made it."),
    });
    let mut world = World::new();
    world.use_provider(&provider, "");
    assert_has(run(&world).ok(), &["Made it.", "Hi there"]);
    assert!(!world.work().join("hello.txt").exists());

    assert_eq!(run(world.set("PROMPT", "--it's $mine")).ok(), "Made it.\n");
    assert_eq!(provider.requests()[2].last_user(), "--it's $mine");
    assert_eq!(world.read("hello.txt"), "Hi there");
    // A daemon that lived on would keep its connection.
    provider.wait_for_hang_ups(provider.connections());
}

#[test]
fn with_no_way_to_get_ollama_it_says_what_to_install() {
    let mut world = World::new();
    let tools = "cksum cp cut dirname grep ln mkdir mktemp rm";
    world
        .sh(&format!("mkdir few; for tool in {tools}; do ln -s \"$(command -v $tool)\" few; done"))
        .ok();
    let few = world.work().join("few");
    let output = run(world.unset("OLLAMA_HOST").set("PATH", few));
    assert_eq!(output.code, Some(1));
    assert_has(output.stderr, &["install Ollama", "micromamba", "backends.conf"]);
}

#[test]
fn with_nothing_configured_one_line_shows_what_to_write() {
    let (Some(_), Some(busybox)) = (require("unshare"), require("busybox")) else { return };
    let mut world = World::new();
    world.unset("OLLAMA_HOST").set("BUSYBOX", busybox);
    // In a network of its own the guess at a local Ollama cannot reach one of the user's. Its
    // loopback is brought up, so that the dial is refused as on a real machine.
    let script = r#""$BUSYBOX" ip link set lo up && exec o ask Hello"#;
    let user = if support::is_root() { &[][..] } else { &["--map-root-user"] };
    let output = world.run("unshare", &[user, &["--net", "sh", "-c", script]].concat(), "");

    assert_eq!((output.code, &*output.stdout), (Some(2), ""), "{}", output.stderr);
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
    let file = world.config().join("backends.conf");
    let lines = ["`[local]`", "`type = openai`", "`url = http://127.0.0.1:8080/v1`"];
    assert_has(&output.stderr, &lines);
    assert_has(&output.stderr, &["no backend", file.to_str().unwrap(), "ANTHROPIC_API_KEY"]);
    // One that lived on would not see a key that the user sets next.
    assert!(world.daemon().is_none());
}
