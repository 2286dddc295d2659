//! Long work in a small context.
#![allow(clippy::unwrap_used)]

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use support::provider::{Gate, Provider, Reply, Request};
use support::{Agent, World};

const OVERFLOW: &str = r#"{"error":{"code":"context_length_exceeded","message":"too long"}}"#;

fn is_summary(request: &Request) -> bool {
    request.tool_names().is_empty()
}

fn messages(request: &Request) -> &[Value] {
    request.body["messages"].as_array().unwrap()
}

fn serving(provider: &Provider, settings: &str) -> (World, Agent) {
    let world = World::new();
    world.use_provider(provider, settings).start();
    let agent = world.agent("maxSteps=1000");
    (world, agent)
}

/// A model that reads a file `steps` times, in a context of `limit` tokens of three bytes each:
/// denser than ollie guesses, as code is.
fn reader(steps: usize, limit: usize) -> Provider {
    let step = AtomicUsize::new(0);
    Provider::start(move |request| {
        let tokens = request.size / 3;
        let reply = match () {
            () if tokens > limit => return Reply::error(400, OVERFLOW),
            () if is_summary(request) => Reply::text("a long-winded summary ".repeat(300)),
            () => match step.fetch_add(1, Ordering::Relaxed) {
                step if step >= steps => Reply::text("finished"),
                step => {
                    let read = (
                        "file_read",
                        json!({"path": "big", "offset": step + 1, "limit": 1 + step * step % 41}),
                    );
                    Reply::calls(vec![read; 1 + step % 3])
                }
            },
        };
        reply.usage(tokens as u64, 30)
    })
}

fn long_task(steps: usize, limit: usize, settings: &str) -> Vec<Request> {
    let provider = reader(steps, limit);
    let (world, agent) = serving(&provider, settings);
    world.write(
        "big",
        "fn naïve() { \"日本\" } // and some more words to fill a line\n".repeat(600),
    );
    agent.client.write(&format!("{}/plan", agent.session), "- [ ] THE PLAN").unwrap();
    assert_eq!(agent.ask("THE INSTRUCTION").unwrap(), "finished");
    let requests = provider.requests();
    let last = requests.last().unwrap().body.to_string();
    assert!(last.contains("\"THE INSTRUCTION\"") && last.contains("- [ ] THE PLAN"));
    assert_eq!(provider.refusals(), [""; 0]);
    requests
}

#[test]
fn five_hundred_steps_fit_an_8k_context() {
    let requests = long_task(500, 8192, "context = 8192");
    assert!(requests.iter().all(|request| request.size / 3 <= 8192));
    let compactions = requests.iter().filter(|request| is_summary(request)).count();
    assert!((20..400).contains(&compactions), "{compactions}");
    assert_eq!(requests.len() - compactions, 501);
    for pair in requests.windows(2).filter(|pair| !pair.iter().any(is_summary)) {
        assert!(
            messages(&pair[1]).starts_with(messages(&pair[0]))
                && pair[0].body["tools"] == pair[1].body["tools"]
        );
    }
}

#[test]
fn a_4k_context_works_too() {
    assert!(long_task(40, 4096, "context = 4096").iter().all(|request| request.size / 3 <= 4096));
}

#[test]
fn an_unknown_context_is_learnt_from_overflows() {
    let overflows =
        long_task(60, 8192, "").iter().filter(|request| request.size / 3 > 8192).count();
    assert!((1..=4).contains(&overflows), "{overflows}");
}

#[test]
fn compaction_keeps_a_summary_an_index_the_tail_and_the_prompts() {
    let provider = Provider::start(|request| match is_summary(request) {
        true => Reply::text("THE SUMMARY").usage(70, 7),
        false => {
            Reply::text(format!("answer to {}\n{}", request.last_user(), "padding ".repeat(50)))
                .usage(100, 10)
        }
    });
    let (world, agent) = serving(&provider, "compaction_model = cheap");
    (1..=12).for_each(|number| drop(agent.ask(&format!("q{number}")).unwrap()));
    let before = agent.ctl("context").unwrap();
    agent.ctl("compact").unwrap();
    assert_eq!(provider.requests()[12].body["model"], "cheap");
    assert_eq!(
        (agent.value("stats", "input_tokens"), agent.value("stats", "turns")),
        ("1270".into(), "12".into())
    );

    world.crash();
    world.start();
    let agent = agent.through(world.client());
    let after = agent.ctl("context").unwrap();
    let (before, after): (Vec<&str>, Vec<&str>) =
        (before.lines().collect(), after.lines().collect());
    assert_eq!(after[..8], before.iter().step_by(2).take(8).copied().collect::<Vec<_>>());
    assert!(after[8].contains("THE SUMMARY") && after[8].matches("\\n- ").count() == 10);
    assert!(after[8].contains("- user: q4") && !after[8].contains("q3"));
    assert_eq!(after[9..], before[16..]);

    // Compaction erased nothing, so undo can reach behind it.
    agent.ctl("undo").unwrap();
    assert_eq!(agent.ctl("context").unwrap().lines().collect::<Vec<_>>(), before[..22]);
}

#[test]
fn warm_results_are_only_summarised_and_cold_ones_are_dropped() {
    let calls = ["hot", "warm", "cold"].map(|tier| (tier, json!({})));
    let script = [
        Reply::text("a"),
        Reply::text("b"),
        Reply::calls(calls),
        Reply::text("c"),
        Reply::text("summary"),
    ];
    let provider = Provider::script(script);
    let (world, agent) = serving(&provider, "");
    for tier in ["hot", "warm", "cold"] {
        let meta = json!({"description": tier, "cmd": format!("echo {tier}-output"), "tier": tier});
        world.write(world.config().join(format!("tools/{tier}.meta")), meta.to_string());
        agent.ctl(&format!("tool_load {tier}")).unwrap();
    }
    (0..3).for_each(|_| drop(agent.ask("go").unwrap()));
    agent.ctl("compact").unwrap();
    let has = |text: &str| {
        ["hot-output", "warm-output", "cold-output"].map(|output| text.contains(output))
    };
    assert_eq!(has(&provider.requests()[4].last_user()), [true, true, false]);
    assert_eq!(has(&agent.ctl("context").unwrap()), [true, false, false]);
}

#[test]
fn a_failed_compaction_changes_nothing() {
    let provider = Provider::start(|request| match is_summary(request) {
        true => Reply::error(400, r#"{"error":{"message":"no summaries today"}}"#),
        false => Reply::text("answer").usage(7000, 10),
    });
    let (_world, agent) = serving(&provider, "context = 8192");
    assert_eq!(agent.ctl("compact").unwrap_err().to_string(), "failed: nothing to compact");
    agent.ask("one").unwrap();
    let before = agent.ctl("context").unwrap();
    assert!(agent.ctl("compact").unwrap_err().to_string().contains("no summaries today"));
    assert_eq!(agent.ctl("context").unwrap(), before);

    // By the provider's count it is due, and the request still fits without it.
    assert_eq!(agent.ask("two").unwrap(), "answer");
    assert!(
        agent.ctl("context").unwrap().starts_with(&before)
            && agent.read("log").contains("compaction failed")
    );
}

#[test]
fn a_prompt_that_cannot_fit_is_refused_with_both_sizes() {
    let provider = Provider::start(|_| Reply::text("answer"));
    let (_world, agent) = serving(&provider, "context = 4096");
    let refusal = agent.write("prompt", &"word".repeat(3900)).unwrap_err().to_string();
    assert!(
        refusal.starts_with("prompt too long: about 3920 tokens for a context of 4096, of which"),
        "{refusal}"
    );
    assert_eq!(agent.ask("short").unwrap(), "answer");
    assert_eq!(
        provider.requests().iter().map(|request| messages(request).len()).collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn a_queued_prompt_that_no_longer_fits_blocks_nothing_and_spares_the_turn_before() {
    let gate = Gate::new();
    let provider =
        Provider::script([Reply::text("first answer").after(&gate), Reply::text("fine")]);
    let (world, agent) = serving(&provider, "context = 100000");
    agent.submit("first");
    agent.submit(&"word".repeat(5000));
    provider.wait_for_requests(1);
    world.use_provider(&provider, "context = 4096");
    gate.open();
    assert_eq!(agent.ctl("wait\nreply\nundo\nreply").unwrap(), "failed\nfirst answer");
    assert_eq!(agent.ask("short").unwrap(), "fine");
}

#[test]
fn a_long_task_stays_whole_through_compactions_and_injections() {
    let provider = reader(12, 8192 * 4 / 3);
    let (world, agent) = serving(&provider, "context = 8192");
    world.write("big", "a line of some length to be read\n".repeat(600));
    agent.client.write(&format!("{}/plan", agent.session), "- [ ] a step\n".repeat(260)).unwrap();
    let task = "word ".repeat(3000) + "end";
    agent.ctl("inject also use tabs").unwrap();
    assert_eq!(agent.ask(&task).unwrap(), "finished");
    let (summaries, steps): (Vec<Request>, Vec<Request>) =
        provider.requests().into_iter().partition(is_summary);
    assert!(!summaries.is_empty() && steps.len() == 13);
    for step in steps {
        let has = |text: &str| {
            messages(&step).iter().any(|message| {
                message["content"].as_str().is_some_and(|content| content.contains(text))
            })
        };
        assert!(has(&task) && has("also use tabs") && step.size / 4 < 8192);
    }
}

#[test]
fn a_new_prompt_that_fills_the_context_is_sent_whole_and_last() {
    let provider = Provider::start(|_| Reply::text("answer"));
    let (_world, agent) = serving(&provider, "");
    agent.ask("hi").unwrap();
    let prompt = "word ".repeat(80_000) + "end";
    agent.ask(&prompt).unwrap();
    let requests = provider.requests();
    assert!(is_summary(&requests[1]) && requests[2].last_user().ends_with(&prompt));
}

#[test]
fn a_calls_arguments_are_counted_once() {
    let write = Reply::call("file_write", json!({"path": "file", "content": "word ".repeat(2000)}));
    let provider = Provider::script([write.usage(1200, 2500), Reply::text("done")]);
    let (_world, agent) = serving(&provider, "context = 8192");
    assert_eq!((agent.ask("go").unwrap(), provider.requests().len()), ("done".into(), 2));
}
