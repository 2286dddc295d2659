//! What the `lsp_*` tools say when the arguments, the table or the server are at fault.

use serde_json::json;

use crate::lsp::world_for_bridges;
use crate::{assert_has, refusal, result};

#[test]
fn a_place_that_does_not_exist_shows_the_line() {
    let world = world_for_bridges();
    world.write("f.c", "int é;\n");
    let cases = [
        (json!({"line": 0, "column": 1}), "f.c has 1 line, counted from 1"),
        (json!({"line": 9, "column": 1}), "f.c has 1 line"),
        (json!({"line": 1}), "give symbol or column. Line 1 is:\nint é;"),
        (json!({"line": 1, "column": 8}), "column is past the end"),
        (json!({"line": 1, "symbol": "e"}), "symbol is not on that line"),
    ];
    for (mut place, cause) in cases {
        place["path"] = json!("f.c");
        assert_has(&refusal(&world, "lsp_hover", place), cause);
    }
}

#[test]
fn the_users_table_is_read_and_its_mistakes_are_named() {
    let world = world_for_bridges();
    world.write("f.zz", "x\n");
    world.write_executable(
        world.home().join("server"),
        "#!/bin/sh\necho \"no licence for $1\" >&2\n",
    );
    let cases = [
        ("", "no language server is known for f.zz"),
        (r#"{"z": {"command": ["zls"], "languages": {"zz": "z"}}}"#, "zls is not installed"),
        (
            r#"{"z": {"command": "zls", "langauges": {}}}"#,
            "z: langauges: unknown key langauges; did you mean languages?",
        ),
        (r#"{"z": {"command": 1, "languages": {"zz": "z"}}}"#, "z: command: invalid type"),
        (r#"{"z": {"languages": {"zz": "z"}}}"#, "z: it needs a command"),
        ("{\n\"z\": }", "lsp.json: expected value at line 2"),
        (
            "\u{feff}{\"broken\": 1,\r\n\"z\": {\"Command\": \"~/server zz\", \"languages\": {\".ZZ\": \"z\"}}}",
            "language server: z ended without answering\nno licence for zz\n",
        ),
    ];
    for (table, cause) in cases {
        world.write(world.config().join("tools/lsp.json"), table);
        assert_has(&refusal(&world, "lsp_symbols", json!({"path": "f.zz"})), cause);
    }
}

/// Answers every request with what the file `answer` holds.
const PARROT: &str = r#"#!/bin/sh
while read -r _ length && read -r _; do
  id=$(dd bs=1 count="${length%?}" 2>/dev/null | sed -n 's/^{"id":\([0-9]*\),.*/\1/p')
  reply="{\"id\":$id,\"result\":$(cat answer)}"
  [ -z "$id" ] || printf 'Content-Length: %d\r\n\r\n%s' "$(printf %s "$reply" | wc -c)" "$reply"
done
"#;

#[test]
fn edits_that_would_do_harm_are_refused() {
    let world = world_for_bridges();
    let server = world.write_executable("server", PARROT);
    let table = json!({"z": {"command": [server], "languages": {"zz": "z"}}});
    world.write(world.config().join("tools/lsp.json"), table.to_string());
    let uri = format!("file://{}", world.write("f.zz", "old other old\n").display());
    let edit = |start, end, text| {
        let at = |character: usize| json!({"line": 0, "character": character});
        json!({"range": {"start": at(start), "end": at(end)}, "newText": text})
    };
    let rename = json!({"path": "f.zz", "line": 1, "column": 1, "new_name": "new"});
    let first = edit(0, 3, "new");
    let changed = json!({"textDocument": {"uri": uri}, "edits": [edit(10, 13, "new"), first]});
    let cases = [
        (json!({"changes": {&uri: [first, edit(4, 7, "new")]}}), "do not fit"),
        (json!({"changes": {&uri: [first, edit(2, 5, "x")]}}), "do not fit"),
        (json!({"changes": {&uri: [edit(5, 4, "x")]}}), "do not fit"),
        (json!({"documentChanges": [changed, {"kind": "rename"}]}), "move or make files"),
        (json!(null), "nothing to rename"),
    ];
    for (answer, cause) in cases {
        world.write("answer", answer.to_string());
        assert_has(&refusal(&world, "lsp_rename", rename.clone()), cause);
        assert_eq!(world.read("f.zz"), "old other old\n");
    }
    world.write("answer", json!({"documentChanges": [changed]}).to_string());
    result(&world, "lsp_rename", rename);
    assert_eq!(world.read("f.zz"), "new other new\n");
}
