//! The small commands: `new`, `ps`, `env`, the short paths, `gen` and `doctor`.

use support::World;

use crate::{listed, o, parrot};

#[test]
fn new_makes_agents_and_ps_lists_them() {
    let provider = parrot();
    let mut world = World::serving(&provider);
    assert_eq!(o(&world, &["new", "work", "日本"]).ok(), "work/日本\n");
    assert_eq!(o(&world, &["new", "work", "helper", "--model", "other"]).ok(), "work/helper\n");
    for mistake in
        [&["new", "work", "helper"][..], &["new", "more", "--agent", "nobody"], &["new", "a b"]]
    {
        assert_eq!(o(&world, mistake).code, Some(2), "{mistake:?}");
    }

    let table = "SESSION  AGENT   STATE  MODEL     FOLDER\n\
                 work     helper  idle   other     ~/my café\n\
                 work     日本    idle   scripted  ~/my café\n";
    let scratch = world.work().parent().unwrap().to_owned();
    let data = world.home().join(".local/share");
    assert_eq!(o(world.set("HOME", scratch).set("XDG_DATA_HOME", data), &["ps"]).ok(), table);
}

#[test]
fn short_paths_look_in_the_agent_then_the_session_then_the_root() {
    let provider = parrot();
    let world = World::serving(&provider);
    let script = r#"set -e
        eval "$(o env "$(o new work main)")"
        o read name state
        echo '- [ ] test' | o write plan
        o read plan
        o read backends | cut -f1
        o rdwr prompt hello there; echo
        o ctl name chief
        o ls agent
        o ls | grep -x chat.raw
        o read chat | head -1
        eval "$(o env work)"
        o read name /session/work/agent/chief/name"#;
    let expected = "main\nidle\n- [ ] test\nscripted\nheard hello there\nnew\nchief\nchat.raw\nhello there\nwork\nchief\n";
    assert_eq!(world.sh(script).ok(), expected);

    let missing = o(&world, &["read", "nothing"]);
    assert_eq!((missing.code, &*missing.stderr), (Some(1), "o: nothing: file does not exist\n"));
    assert_eq!(o(&world, &["env", "wrok"]).stderr, "o: unknown session wrok; did you mean work?\n");
}

#[test]
fn each_folder_has_its_own_chat_whatever_it_is_called() {
    let provider = parrot();
    let world = World::serving(&provider);
    let script = r#"set -e
        mkdir -p a/new a/src b/src a/ask.1
        for folder in a/src b/src a/new a/ask.1 a/src b/src; do
            (cd $folder; eval "$(o env)"; o ctl fork >/dev/null; o read name; o ctl cwd)
        done"#;
    let chat = |folder| format!("main\n{}\n", world.work().join(folder).display());
    assert_eq!(
        world.sh(script).ok(),
        ["a/src", "b/src", "a/new", "a/ask.1", "a/src", "b/src"].map(chat).concat()
    );
    let mut sessions = listed(&world, 0);
    sessions.dedup();
    assert_eq!((sessions.len(), &*sessions[0], &*sessions[2]), (4, "ask-1", "src"), "{sessions:?}");
}

#[test]
fn a_command_for_a_dead_agent_goes_nowhere_else() {
    let provider = parrot();
    let world = World::serving(&provider);
    let output = world.sh(r#"eval "$(o env "$(o new work)")"; o ctl kill && o ctl kill"#);
    assert_eq!(output.code, Some(2));
    assert!(output.stderr.contains("agent no longer exists"), "{output:?}");
    assert_eq!(listed(&world, 0), ["work"]);
}

#[test]
fn gen_answers_with_no_tools_and_no_session() {
    let provider = parrot();
    let world = World::new();
    world.use_provider(&provider, "");

    let output =
        world.sh("printf data | o gen --model 7 --set temperature=0.2 --set system=42 '{sum}'");

    assert_eq!(output.ok(), "heard {sum}\n\ndata\n");
    let request = &provider.requests()[0];
    assert_eq!((request.system(), request.tool_names()), ("42".into(), vec![]));
    assert!(request.body["model"] == "7" && request.body["temperature"] == 0.2, "{}", request.body);
    assert_eq!(listed(&world, 0), [""; 0]);
}

#[test]
fn doctor_fails_only_for_what_is_broken() {
    let provider = parrot();
    let mut world = World::new();
    world.use_provider(&provider, "");
    let tools = world.write_executable("bin/tmux", "#!/bin/sh\n").with_file_name("");
    world.set("PATH", std::env::join_paths([support::programs(), tools]).unwrap());

    let report = o(&world, &["doctor"]).ok();
    for part in [
        "landlock",
        "scripted",
        "ok    optional programs: tmux\n",
        "note  memo: not on PATH; it is for",
        "note  gopls: not on PATH; it is for the lsp_* tools on .go files\n",
    ] {
        assert!(report.contains(part), "no {part} in {report}");
    }

    world.use_provider(&provider, "modle = x");
    let output = o(&world, &["doctor"]);
    let is_named = |line: &str| line.starts_with("fail ") && line.contains("modle");
    assert!(output.code == Some(1) && output.stdout.lines().any(is_named), "{output:?}");
}

#[test]
fn doctor_helps_when_the_daemon_cannot_start() {
    let mut world = World::new();
    let file = world.write("a file", "");
    world.set("XDG_DATA_HOME", file);

    let output = o(&world, &["doctor"]);

    assert_eq!(output.code, Some(1));
    for part in [
        "fail  daemon: cannot start the daemon: ",
        "a file/ollie (Not a directory",
        "optional programs",
    ] {
        assert!(output.stdout.contains(part), "no {part} in {output:?}");
    }
}

#[test]
fn a_chat_without_a_terminal_is_refused_before_anything_starts() {
    let world = World::new();
    let output = o(&world, &[]);
    assert_eq!(
        (output.code, &*output.stderr),
        (Some(2), "o: a chat needs a terminal; `o ask` takes piped input\n")
    );
    assert!(world.daemon().is_none());
}

#[test]
fn doctor_finds_memo_where_its_installer_puts_it() {
    let world = World::new();
    world.write_executable(world.home().join(".optmem/memo"), "#!/bin/sh\n");
    let report = world.sh("o doctor").stdout;
    let found = report.lines().find(|line| line.contains("optional programs"));
    assert!(found.is_some_and(|line| line.contains("memo")), "{report}");
}
