//! Backends under the real daemon: whole turns, `stop`, and what the environment sets up.

use serde_json::json;
use support::World;
use support::provider::{Provider, Reply, Turn};

use crate::rig::{FORMATS, assert_has, refusal};

/// A daemon with a backend of each format, named after it.
fn serving_all(provider: &Provider) -> World {
    let world = World::new();
    let section = |kind| format!("[{kind}]\nurl = {}\nkey = sk-hush-hush\n", provider.url());
    world.write(world.config().join("backends.conf"), FORMATS.map(section).concat());
    world.start();
    world
}

fn read(world: &World, file: &str) -> String {
    world.run("ollie-9p", &["read", file], "").ok()
}

#[test]
fn one_conversation_passes_through_every_format() {
    let provider = Provider::start(|request| match &request.results()[..] {
        [] => Reply::call("shell", json!({"command": format!("echo step {}", request.number)}))
            .thinking("Hm."),
        [result, ..] => Reply::text(result.lines().next().unwrap()).thinking("So.").usage(100, 10),
    });
    let world = serving_all(&provider);
    let agent = world.agent("");
    for (turn, kind) in FORMATS.into_iter().chain(FORMATS).enumerate() {
        agent.ctl(&format!("backend {kind}")).unwrap();
        assert_eq!(agent.ask("go on").unwrap().trim(), format!("step {}", turn * 2 + 1), "{kind}");
        let turns = provider.requests().pop().unwrap().turns;
        assert_eq!(
            turns.iter().filter(|turn| matches!(turn, Turn::Result { .. })).count(),
            turn + 1,
            "{kind}"
        );
    }
    assert_eq!(provider.refusals(), [""; 0]);
    assert!(!agent.read("log").contains("Hm."));
}

#[test]
fn fault_01_an_interrupted_call_has_a_result() {
    let provider = Provider::start(|request| match request.last_user().ends_with("wait") {
        true => Reply::call("shell", json!({"command": "touch started; sleep 900"})),
        false => Reply::text("Here."),
    });
    let world = serving_all(&provider);
    for kind in FORMATS {
        let agent = world.agent(&format!("backend={kind}"));
        agent.submit("wait");
        support::eventually("the call runs", || {
            std::fs::remove_file(world.work().join("started")).is_ok()
        });
        agent.ctl("stop").unwrap();
        assert_eq!(agent.ask("hello?").unwrap().trim(), "Here.", "{kind}");
    }
    assert_eq!(provider.refusals(), [""; 0]);
}

#[test]
fn fault_02_a_cut_off_call_is_neither_run_nor_replayed() {
    let provider = Provider::start(|request| match request.results().len() {
        0 => Reply::call("shell", json!(r#"{"command": "touch ran"#)).cut_off(),
        _ => Reply::text("Sorry."),
    });
    let world = serving_all(&provider);
    for kind in ["openai", "responses", "anthropic", "kiro"] {
        assert_eq!(
            world.agent(&format!("backend={kind}")).ask("go").unwrap().trim(),
            "Sorry.",
            "{kind}"
        );
    }
    assert!(!world.work().join("ran").exists());
    assert_eq!(provider.refusals(), [""; 0]);
}

#[test]
fn stop_hangs_up_on_a_silent_provider_and_ends_a_retry_wait() {
    let provider =
        Provider::script([Reply::silence(), refusal(429, "Later.").header("retry-after", "900")]);
    let world = World::serving(&provider);
    let agent = world.agent("");
    agent.submit("hi");
    provider.wait_for_requests(1);
    agent.ctl("stop").unwrap();
    provider.wait_for_hang_ups(1);
    assert_has(agent.wait(), &["stopped"]);

    agent.submit("hi");
    support::eventually("it waits to retry", || agent.read("state").trim() == "retrying");
    agent.ctl("stop").unwrap();
    assert_has(agent.wait(), &["stopped"]);
}

#[test]
fn a_refused_key_gives_one_line_and_is_stored_nowhere() {
    let provider = Provider::start(|_| refusal(401, "Incorrect API key provided: sk-hush-hush."));
    let world = serving_all(&provider);
    let output = world.run("o", &["ask", "-n", "hi"], "");
    assert_eq!((output.code, output.stderr.lines().count()), (Some(1), 1), "{output:?}");
    assert_has(&output.stderr, &["key refused by backend openai", "[hidden]", "check key in"]);
    world.stop();
    let search = |text| world.run("grep", &["-rq", text, world.data().to_str().unwrap()], "").code;
    assert_eq!((search("key refused"), search("sk-hush")), (Some(0), Some(1)));
}

#[test]
fn with_no_file_the_environment_names_the_backends() {
    let provider =
        Provider::start(|request| Reply::text(format!("{} {}", request.path, request.model)));
    let addressed = || {
        let mut world = World::new();
        world.set("OLLAMA_HOST", format!("0.0.0.0:{}", provider.port()));
        for name in ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"] {
            world.set(name, provider.url());
        }
        world.set("ANTHROPIC_API_KEY", "first").set("GEMINI_API_KEY", "second\n");
        world
    };
    let world = addressed();
    assert_eq!(world.run("o", &["ask", "-n", "hi"], "").ok().trim(), "/v1/messages scripted");
    assert_eq!(provider.requests()[0].header("x-api-key"), Some("first"));
    let names = ["anthropic", "openai", "gemini", "ollama"];
    assert_eq!(read(&world, "backends"), names.map(|name| format!("{name}\t{name}\t\n")).concat());
    assert_has(
        read(&world, "models"),
        &[
            "anthropic\tscripted\t",
            "openai\tscripted\t",
            "gemini\tscripted\t",
            "ollama\tscripted\t16384\n",
        ],
    );

    let mut world = addressed();
    world.set("OLLIE_BACKEND", "ollama").set("OLLIE_MODEL", "chosen");
    assert_eq!(world.run("o", &["ask", "-n", "hi"], "").ok().trim(), "/api/chat chosen");
}

#[test]
fn a_vendors_key_does_not_go_to_a_server_that_the_file_names() {
    let provider = Provider::script([Reply::text("ok")]);
    let mut world = World::new();
    world.set("OPENAI_API_KEY", "sk-hush").use_provider(&provider, "");
    world.run("o", &["ask", "-n", "hi"], "").ok();
    assert_eq!(provider.requests()[0].header("authorization"), None);
}

#[test]
fn with_nothing_at_all_the_error_shows_what_to_write() {
    let mut world = World::new();
    // In a network of its own, where no Ollama of the user's can answer.
    let alone = if support::is_root() { "-n" } else { "-cn" };
    if support::require("unshare").is_none()
        || world.run("unshare", &[alone, "true"], "").code != Some(0)
    {
        return eprintln!("skipped: no network namespace can be made here");
    }
    let output = world.unset("OLLAMA_HOST").run("unshare", &[alone, "o", "ask", "-n", "hi"], "");
    assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:?}");
    assert_has(
        output.stderr,
        &["no backend", "[local]", "type = openai", "url = http", ".config/ollie/backends.conf"],
    );
}
