//! `file_glob` and `file_grep`.

use serde_json::json;
use support::World;

use crate::{assert_has, refusal, result, utf16};

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "target/\r\n*.log\r\n");
    for path in [
        "a.rs",
        "src/b.rs",
        "src/deep/c.rs",
        "src/d.txt",
        ".ci/e.rs",
        "target/f.rs",
        ".git/g.rs",
        "src/h.log",
    ] {
        world.write(path, "needle\n");
    }
    world.sh("mkfifo pipe; ln -s . loop").ok();
    world
}

#[test]
fn globs_find_what_git_would_not_ignore() {
    let world = project();
    let absolute = format!("{}/src/*.rs", world.work().display());
    let cases = [
        ("*.rs", ".", ".ci/e.rs a.rs src/b.rs src/deep/c.rs"),
        ("**/*.rs", "src", "src/b.rs src/deep/c.rs"),
        ("./*.rs", "", "a.rs"),
        ("src/*.{rs,txt,log}", ".", "src/b.rs src/d.txt"),
        ("*/deep/*", ".", "src/deep/c.rs"),
        ("src/deep/", ".", "src/deep/c.rs"),
        ("!*.rs", "src", "src/d.txt"),
        ("*.rs", "target", "target/f.rs"),
        (&absolute, ".", "src/b.rs"),
    ];
    for (pattern, path, expected) in cases {
        let found = result(&world, "file_glob", json!({"pattern": pattern, "path": path}));
        assert_eq!(found.lines().collect::<Vec<_>>().join(" "), expected, "{pattern} in {path}");
    }
    let none = result(&world, "file_glob", json!({"pattern": "absent/*.rs"}));
    assert!(none.starts_with("[no file matches") && none.lines().count() == 1, "{none}");
    assert_has(&refusal(&world, "file_glob", json!({"pattern": "[a"})), "unclosed character class");
    assert_has(&refusal(&world, "file_glob", json!({"pattern": "*", "path": "x"})), "No such file");
}

#[test]
fn grep_searches_the_same_files() {
    let world = project();
    world.write("binary.rs", "needle\0");
    let grep = |arguments| result(&world, "file_grep", arguments);
    assert_eq!(
        grep(json!({"pattern": "ne+dle", "glob": "*.rs"})),
        ".ci/e.rs:1:needle\na.rs:1:needle\nsrc/b.rs:1:needle\nsrc/deep/c.rs:1:needle\n"
    );
    assert_eq!(grep(json!({"pattern": "needle", "path": "src/h.log"})), "src/h.log:1:needle\n");
    world.sh("ln -s src/deep link; echo needle >./-").ok();
    assert_eq!(grep(json!({"pattern": "needle", "path": "link"})), "link/c.rs:1:needle\n");
    assert_eq!(grep(json!({"pattern": "needle", "path": "-"})), "-:1:needle\n");
    assert_has(&grep(json!({"pattern": "NEEDLE"})), "[no line matches");
    for (path, cause) in [("pipe", "FIFO"), ("binary.rs", "binary")] {
        assert_has(&refusal(&world, "file_grep", json!({"pattern": "x", "path": path})), cause);
    }
    assert_has(&refusal(&world, "file_grep", json!({"pattern": "call("})), "unclosed group");
}

#[test]
fn grep_reads_every_encoding() {
    let world = World::new();
    world.write("crlf", "\u{feff}café\r\ncafés\r\n");
    world.write("latin", b"caf\xe9\n");
    world.write("wide", utf16("café\r\n", u16::to_le_bytes));
    assert_eq!(
        result(&world, "file_grep", json!({"pattern": r"^\wAFÉ\b$", "ignore_case": true})),
        "crlf:1:café\nlatin:1:café\nwide:1:café\n"
    );
}

#[test]
fn context_is_printed_as_grep_prints_it() {
    let world = World::new();
    world.write("a", "x\n2\n3\nx\n5\n6\n7\nx\nx\n10\n11\n12\n13\n14\nx");
    world.write("b", "1\nx\n");
    for context in 1..4 {
        let expected = world.sh(&format!("grep -n -C {context} x a b")).ok();
        assert_eq!(
            result(&world, "file_grep", json!({"pattern": "x", "context": context})),
            expected
        );
    }
}

#[test]
fn results_are_bounded_and_say_so() {
    let world = World::new();
    world.write("long", format!("{0}needle{0}\n", "é".repeat(50_000)));
    let found = result(&world, "file_grep", json!({"pattern": "needle"}));
    assert!(found.len() < 400 && found.contains("éneedleé"), "{found}");
    for number in 0..400 {
        world.write(format!("{number:0100}"), "needle\n");
    }
    for (tool, pattern) in [("file_grep", "needle"), ("file_glob", "*")] {
        let page = result(&world, tool, json!({"pattern": pattern}));
        assert!((20_000..30_000).contains(&page.len()));
        assert_has(&page, "[there are more; narrow");
    }
}

#[test]
fn what_could_not_be_read_is_owned_up_to() {
    let world = World::of_plain_user();
    world.sh("echo x >open; echo x >shut; chmod 0 shut").ok();
    let found = result(&world, "file_grep", json!({"pattern": "x"}));
    assert_has(&found, "open:1:x\n[1 path not fully searched, such as ./shut: Permission denied");
}
