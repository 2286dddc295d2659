//! What ollie takes of memory, disk and a model's context.

use std::fs;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use support::provider::{Provider, Reply};
use support::{Agent, Process, World};

use crate::report::{figure, heading, median, target, time_command};

fn mebibytes(daemon: &Process, key: &str) -> f64 {
    daemon.status(key) as f64 / 1024.0
}

/// The daemon, once its clients' threads have gone.
fn settled(world: &World) -> Process {
    let daemon = world.daemon().unwrap();
    thread::sleep(Duration::from_millis(500));
    daemon
}

/// In milliseconds. It leaves the daemon running.
pub fn start_up(world: &World) -> f64 {
    median((0..15).map(|_| {
        world.stop();
        time_command(world.command(support::programs().join("olliesrv")).arg("start"))
    }))
}

pub fn idle_daemon() {
    heading("Idle daemon, after one answer");
    let provider = Provider::script([Reply::text("Hello.")]);
    let world = World::serving(&provider);
    world.sh("o ask -n hi").ok();
    figure("RSS just after it", mebibytes(&world.daemon().unwrap(), "VmRSS"), "MiB");
    let daemon = settled(&world);
    let switches =
        || daemon.status("voluntary_ctxt_switches") + daemon.status("nonvoluntary_ctxt_switches");
    let before = switches();
    thread::sleep(Duration::from_secs(5));
    target("RSS", mebibytes(&daemon, "VmRSS"), "MiB", 3.0);
    target("threads", daemon.threads() as f64, "", 1.0);
    target("wake-ups in 5 s", (switches() - before) as f64, "", 0.0);
}

/// Makes agents that each have a history of ten messages and 20 KB.
pub fn populate(world: &World, agents: usize, sessions: usize) {
    let mut session = String::new();
    for number in 0..agents {
        let is_first = number % (agents / sessions) == 0;
        let agent = if is_first { world.agent("") } else { world.agent_in(&session, "") };
        session.clone_from(&agent.session);
        (0..5).for_each(|_| drop(agent.ask(&"word ".repeat(400)).unwrap()));
    }
}

pub fn wordy_provider() -> Provider {
    let provider = Provider::start(|_| Reply::text("word ".repeat(400)).usage(100, 10));
    provider.forget_requests();
    provider
}

pub fn idle_agents(sessions: usize) {
    heading(&format!("1,000 idle agents in {sessions} sessions, each with a 20 KB history"));
    let provider = wordy_provider();
    let world = World::serving(&provider);
    let empty = start_up(&world);
    populate(&world, 1000, sessions);
    target("RSS, having run them", mebibytes(&settled(&world), "VmRSS"), "MiB", 12.0);
    target("threads", settled(&world).threads() as f64, "", 1.0);
    let full = start_up(&world);
    assert_eq!(world.client().read("session/idx").unwrap().lines().count(), 1000);
    target("RSS, having restored them", mebibytes(&settled(&world), "VmRSS"), "MiB", 12.0);
    figure("start-up", full, "ms");
    figure("start-up with none", empty, "ms");
    target("with them / with none", full / empty, "", 20.0);
}

pub fn streaming_agents() {
    const AGENTS: usize = 200;
    heading("200 agents streaming at once, each to a reader");
    let token = |number: usize| format!("token {number} of many, ");
    let all_asking = Barrier::new(AGENTS);
    let provider = Provider::start(move |_| {
        let (sender, tokens) = crossbeam_channel::bounded(0);
        all_asking.wait();
        thread::spawn(move || (0..500).try_for_each(|number| sender.send(token(number))));
        Reply::tokens(tokens)
    });
    let world = World::serving(&provider);
    let (agents, whole): (Vec<Agent>, String) =
        ((0..AGENTS).map(|_| world.agent("")).collect(), (0..500).map(token).collect());
    let is_short = |agent: &Agent| {
        let mut chat = agent.follow("chat");
        agent.submit("go");
        chat.until("go\n");
        chat.until("\n") != format!("{whole}\n")
    };
    let short = thread::scope(|threads| {
        let readers: Vec<_> =
            agents.iter().map(|agent| threads.spawn(|| is_short(agent))).collect();
        readers.into_iter().filter_map(|reader| reader.join().unwrap().then_some(())).count()
    });
    target("peak RSS", mebibytes(&settled(&world), "VmHWM"), "MiB", 64.0);
    target("readers that missed a byte", short as f64, "", 0.0);
}

pub fn sizes() {
    heading("Size");
    let files =
        fs::read_dir(support::programs()).unwrap().map(|file| file.unwrap().metadata().unwrap());
    target(
        "all installed programs",
        files.map(|file| file.len()).sum::<u64>() as f64 / 1e6,
        "MB",
        6.0,
    );
    let provider = Provider::script([Reply::text("Hello.")]);
    World::serving(&provider).agent("").ask("hi").unwrap();
    target(
        "first request of the default profile",
        provider.requests()[0].size as f64,
        "bytes",
        5400.0,
    );
}
