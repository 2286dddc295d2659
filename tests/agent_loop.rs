//! The agent loop: results for every call, nudges, limits, the system prompt and profiles.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use support::provider::{Provider, Reply, Request};
use support::{Agent, World};

fn run(provider: &Provider, settings: &str) -> (World, Agent, p9::Result<String>) {
    let world = World::serving(provider);
    let agent = world.agent(settings);
    let reply = agent.ask("go");
    assert_eq!(provider.refusals(), [""; 0]);
    (world, agent, reply)
}

fn shell(command: &str) -> Reply {
    Reply::call("shell", json!({ "command": command }))
}

/// The numbers of the requests that end with a note of ollie's that has `words` in it.
fn nudged(provider: &Provider, words: &str) -> Vec<usize> {
    let is_nudge =
        |request: &Request| request.results().is_empty() && request.last_user().contains(words);
    provider
        .requests()
        .iter()
        .enumerate()
        .filter(|(_, request)| is_nudge(request))
        .map(|(index, _)| index)
        .collect()
}

#[test]
fn every_call_gets_one_result_that_the_model_can_act_on() {
    let cases = [
        ("shel", json!({}), "error: unknown tool shel; did you mean shell?"),
        ("tool_list", json!({}), "error: the tool tool_list is not loaded"),
        ("shell", json!("{\"command\": "), "error: not run: the arguments are not valid JSON"),
        ("shell", json!("[1]"), "error: not run: the arguments must be a JSON object"),
        ("shell", json!({}), "command"),
        (
            "shell",
            json!({"command": "true", "timeout": "soon"}),
            "error: timeout must be a number of seconds",
        ),
        ("shell", json!({"command": "echo no >&2; exit 3"}), "error: "),
        (
            "shell",
            json!({"command": "true", "timeout": "5", "background": null, "sandbox": "x"}),
            "(no output)",
        ),
    ];
    let calls = cases.iter().map(|(name, arguments, _)| (*name, arguments.clone()));
    let provider = Provider::script([Reply::calls(calls), Reply::text("done")]);
    let (_world, _, reply) = run(&provider, "");
    assert_eq!(reply.unwrap(), "done");
    let results = provider.requests()[1].results();
    assert_eq!(results.len(), cases.len());
    for (result, (.., expected)) in results.iter().zip(cases) {
        assert!(result.contains(expected), "{result}");
    }
}

#[test]
fn a_stopped_round_still_has_all_its_results() {
    let calls = ["touch started; sleep 600", "touch never"]
        .map(|command| ("shell", json!({ "command": command })));
    let provider = Provider::script([Reply::calls(calls), Reply::text("next")]);
    let world = World::serving(&provider);
    let agent = world.agent("");
    agent.submit("go");
    support::eventually("the call runs", || world.work().join("started").exists());
    assert_eq!(agent.read("state"), "calling: shell\n");
    agent.ctl("stop").unwrap();
    assert_eq!((agent.read("state"), agent.wait()), ("idle\n".into(), "stopped".into()));
    assert_eq!(agent.ask("more").unwrap(), "next");
    assert!(provider.refusals().is_empty() && !world.work().join("never").exists());
}

#[test]
fn five_failed_rounds_bring_a_nudge_and_ten_end_the_turn() {
    let provider = Provider::script((0..12).map(|round| shell(&format!("exit {}", round + 1))));
    let (_world, _, reply) = run(&provider, "");
    assert_eq!(reply.unwrap_err().to_string(), "failed: 10 rounds of tool calls failed in a row");
    assert_eq!((provider.requests().len(), nudged(&provider, "all failed")), (10, vec![5]));
}

#[test]
fn five_identical_rounds_bring_a_nudge() {
    let rounds = ["echo a"; 4].into_iter().chain(["echo b"; 6]).map(shell);
    let provider = Provider::script(rounds.chain([Reply::text("done")]));
    let (_world, _, reply) = run(&provider, "");
    assert_eq!((reply.unwrap(), nudged(&provider, "same tool calls")), ("done".into(), vec![9]));
}

#[test]
fn a_call_written_as_text_brings_a_nudge_but_talk_of_one_does_not() {
    let provider = Provider::script([
        Reply::text("<tool_call>\n<function=shell>ls</function>\n</tool_call>"),
        Reply::text("```json\n{\"name\": \"shell\", \"arguments\": {\"command\": \"ls\"}}\n```"),
        Reply::text("done"),
        Reply::text(
            "You would send {\"name\": \"shell\", \"arguments\": {}} for that, or a <tool_call> tag.",
        ),
    ]);
    let (_world, agent, reply) = run(&provider, "");
    assert_eq!(reply.unwrap(), "done");
    assert!(agent.ask("how?").unwrap().starts_with("You would"));
    assert_eq!(nudged(&provider, "as plain text"), [1, 2]);
}

#[test]
fn at_max_steps_the_model_sums_up_and_calls_nothing() {
    let provider = Provider::script([
        shell("echo 1"),
        shell("echo 2"),
        shell("touch never").saying("half done"),
        Reply::text("ok"),
    ]);
    let (world, agent, reply) = run(&provider, "maxSteps=2");
    assert_eq!(reply.unwrap_err().to_string(), "limit: maxSteps of 2 reached");
    assert_eq!(agent.ctl("wait\nreply").unwrap(), "limit\nhalf done");
    assert_eq!(
        (nudged(&provider, "step limit"), &provider.requests()[2].body["tool_choice"]),
        (vec![2], &json!("none"))
    );
    assert!(agent.ask("next").is_ok() && !world.work().join("never").exists());
}

#[test]
fn a_budget_is_per_turn_and_its_error_names_it() {
    for (setting, reason) in [
        ("maxTotalTokens=250", "limit: maxTotalTokens of 250 reached: 330 used"),
        ("maxCost=0.25", "limit: maxCost of $0.25 reached"),
    ] {
        let provider = Provider::start(|_| shell("echo >>count").usage(100, 10));
        let world = World::new();
        world.use_provider(&provider, "price_in = 1000\nprice_out = 1000").start();
        let agent = world.agent(setting);
        for turn in 1..=2 {
            let error = agent.ask("go").unwrap_err().to_string();
            assert!(error.starts_with(reason), "{error}");
            assert_eq!(
                (provider.requests().len(), world.read("count").len()),
                (3 * turn, 2 * turn)
            );
        }
        assert_eq!(provider.refusals(), [""; 0]);
    }
}

#[test]
fn a_reply_cut_off_is_not_passed_off_as_whole() {
    let provider = Provider::script([Reply::text("The first half").cut_off()]);
    let (_world, agent, reply) = run(&provider, "");
    assert!(reply.unwrap_err().to_string().starts_with("limit: the reply was cut off"));
    assert_eq!(
        (agent.ctl("reply").unwrap(), agent.value("stats", "estimated")),
        ("The first half".into(), "true".into())
    );
}

#[test]
fn a_model_without_tools_is_asked_again_without_them() {
    let provider = Provider::script([
        Reply::error(400, r#"{"error":"tiny does not support tools"}"#),
        Reply::text("plain"),
    ]);
    let (_world, agent, reply) = run(&provider, "");
    assert_eq!((reply.unwrap(), provider.requests()[1].tool_names().len()), ("plain".into(), 0));
    assert!(agent.read("log").contains("Going on without tools"));
}

#[test]
fn the_system_prompt_has_its_sections_in_order_and_changes_only_on_a_tool_load() {
    let provider = Provider::script([
        shell("echo changed >AGENTS.md"),
        Reply::call("tool_load", json!({"name": "greet"})),
        Reply::call("greet", json!({})),
        Reply::text("done"),
    ]);
    let world = World::serving(&provider);
    for (path, text) in [
        (".git/HEAD", ""),
        ("AGENTS.md", "ROOT RULE"),
        ("deep/AGENTS.md", "DEEP RULE"),
        ("other/AGENTS.md", "OTHER"),
    ] {
        world.write(path, text);
    }
    world.write(
        world.config().join("tools/greet.meta"),
        r#"{"description": "Greets", "cmd": "echo hello", "prompt": "GREET NOTE"}"#,
    );
    let agent = world.agent(&format!("cwd={}/deep", world.work().display()));
    let shown = agent.ctl("systemprompt").unwrap();
    agent.ask("go").unwrap();

    let requests = provider.requests();
    let systems: Vec<String> = requests.iter().map(Request::system).collect();
    let places = [
        "through tools",
        "software engineer",
        "Working folder",
        "ROOT RULE",
        "DEEP RULE",
        " greet ",
        "skill_load:",
    ];
    assert!(
        places.map(|text| systems[0].find(text).unwrap()).is_sorted()
            && !systems[0].contains("OTHER")
    );
    assert!(shown.trim_end() == systems[0] && systems[0] == systems[1] && systems[2] == systems[3]);
    assert!(!systems[1].contains("GREET NOTE") && systems[2].contains("GREET NOTE"));
    assert_eq!(requests[3].results(), ["hello\n"]);
    let properties = &requests[2].body["tools"].as_array().unwrap().last().unwrap()["function"]["parameters"]
        ["properties"];
    assert_eq!(
        properties.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["timeout", "background", "bypass"]
    );
}

#[test]
fn a_profile_reads_alike_however_it_was_saved() {
    let provider = Provider::start(|_| Reply::text("ok"));
    let world = World::serving(&provider);
    world.write(world.config().join("prompts/mine.md"), "\u{feff}MY PROMPT\r\nlíne two\r\n");
    let clean = r#"{"prompt": ["mine.md"], "autoLoad": ["shell"], "model": "m", "temperature": 0.5, "stop": ["X"], "maxSteps": 7}"#;
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [Vec<u8>; 5] = [
        clean.into(),
        format!("\u{feff}\r\n{}\r\n\r\n", clean.replace(", ", ",\r\n\t")).into(),
        utf16,
        r#"{"Prompt": "mine", "auto_load": " shell ", " MODEL ": "m ", "temperature": "0.5", "stop": "X", "max-steps": 7.0, "backend": null}"#.into(),
        clean.replace("mine.md", "~/.config/ollie/prompts/mine.md").into(),
    ];
    for content in saved {
        world.write(world.config().join("agents/mine.json"), content);
        let agent = world.agent("agent=mine");
        agent.ask("go").unwrap();
        assert_eq!(agent.value("cfg", "maxSteps"), "7");
    }
    let bodies: Vec<Value> = provider.requests().into_iter().map(|request| request.body).collect();
    assert!(bodies.iter().all(|body| *body == bodies[0]), "{bodies:#?}");
    assert!(
        provider.requests()[0].system().contains("\n\nMY PROMPT\nlíne two\n\n")
            && bodies[0]["temperature"] == 0.5
    );
}

#[test]
fn a_mistake_in_a_profile_gives_file_line_and_cause_and_breaks_no_other() {
    let provider = Provider::start(|_| Reply::text("ok"));
    let world = World::serving(&provider);
    let path = world.write(world.config().join("agents/mine.json"), "{}");
    let (mine, other) = (world.agent("agent=mine"), world.agent(""));
    let mistakes = [
        ("{\n\"maxSteps\": 5,\n}", ":3: trailing comma"),
        ("{\n\n\"temprature\": 1}", ":3: unknown key temprature; did you mean temperature?"),
        ("{\n\"readOnly\": \"perhaps\"}", ":2: readOnly must be on or off, not perhaps"),
        ("{\"autoLoad\": [1]}", ":1: autoLoad must be a string or a list of strings"),
    ];
    for (content, cause) in mistakes {
        world.write(&path, content);
        let error = mine.ask("go").unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("failed: configuration: {}{cause}", path.display())),
            "{error}"
        );
        assert!(other.ask("go").is_ok() && other.client.read("doctor").unwrap().contains(cause));
    }
    world.write(&path, "{}");
    assert_eq!(mine.ctl("retry\nwait").unwrap(), "ok\n");
}
