//! `scripts/run`, as far as it goes without a download.

use serde_json::json;
use support::provider::{Provider, Reply};
use support::{Output, World};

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
