//! Runs the ERT tests of `ellie-tests.el` against a real daemon.

use serde_json::json;
use support::provider::{Provider, Reply};
use support::{World, require};

use crate::source;

#[test]
fn ellie_passes_its_tests() {
    let Some(emacs) = require("emacs") else { return };
    let (tokens, unending) = crossbeam_channel::unbounded();
    tokens.send("Half a sent".to_owned()).unwrap();
    let shell = |command: &str| ("shell", json!({"command": command}));
    let provider = Provider::start(move |request| match request.last_user().as_str() {
        _ if !request.results().is_empty() => Reply::text("Finished."),
        "stream" => Reply::tokens(unending.clone()),
        "tools" => Reply::calls([
            shell("seq 10"),
            ("file_edit", json!({"path": "note", "old_string": "old", "new_string": "new"})),
        ]),
        "bypass" => Reply::call("shell", json!({"command": "touch ../outside", "bypass": true})),
        code if code.contains("(defun add") && code.contains(";; after") => Reply::text("(+ a b)"),
        other => Reply::text(format!("Echo {other}")),
    });
    let world = World::new();
    world.use_provider(&provider, "price_in = 1\nprice_out = 1").write("note", "old\n");

    let mut command = world.command(emacs);
    command.args(["-Q", "--batch", "-l"]).arg(source("data/elisp/ellie.el"));
    command.arg("-l").arg(source("tests/web/ellie-tests.el"));
    let output = world.run_command(command.args(["-f", "ert-run-tests-batch-and-exit"]), "");
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    assert!(output.stderr.contains("Ran 9 tests, 9 results as expected"), "{}", output.stderr);
}
