//! The files of `data/services`, as `make install` leaves them.

use std::path::PathBuf;

use support::provider::{Provider, Reply};
use support::{World, require};

/// Fills in the programs' folder, under a name with a space.
fn install(world: &World, name: &str) -> PathBuf {
    let daemon = PathBuf::from(world.sh("command -v olliesrv").ok().trim_end());
    let folder = world.path("my programs");
    std::os::unix::fs::symlink(daemon.parent().unwrap(), &folder).unwrap();
    let text = std::fs::read_to_string(crate::source("data/services").join(name)).unwrap();
    world.write(world.path(name), text.replace("@BINDIR@", folder.to_str().unwrap()))
}

#[test]
fn the_init_script_runs_a_daemon_that_knows_its_owner() {
    let provider = Provider::script([Reply::text("Hello.")]);
    let world = World::new();
    world.use_provider(&provider, "");
    let script = install(&world, "olliesrv.init");
    let run = |action: &str| world.run("/bin/sh", &[script.to_str().unwrap(), action], "").code;

    assert_eq!([run("status"), run("stop"), run("bogus")], [3, 0, 2].map(Some));
    assert_eq!([run("start"), run("start"), run("status")], [Some(0); 3]);
    let first = world.daemon().unwrap();
    assert_eq!(run("restart"), Some(0));
    first.wait();
    assert_eq!(world.agent("").ask("Hi").unwrap(), "Hello.");
    assert_eq!([run("stop"), run("status")], [0, 3].map(Some));
    assert!(world.daemon().is_none());
}

#[test]
fn the_init_script_hands_the_daemon_to_a_plain_user() {
    let world = World::of_plain_user();
    let script = install(&world, "olliesrv.init");
    let user = world.sh("id -un").ok();
    // As init would, if the tests can: as root, and with no home.
    let as_init = |action: &str| {
        let mut command = std::process::Command::new("/bin/sh");
        command.arg(&script).arg(action).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", "/");
        command.env("OLLIE_USER", user.trim()).env("NAMESPACE", world.path("ns"));
        for (name, folder) in [("CONFIG", ".config"), ("DATA", ".local/share"), ("CACHE", ".cache")]
        {
            command.env(format!("XDG_{name}_HOME"), world.home().join(folder));
        }
        world.run_command(&mut command, "").ok()
    };
    as_init("start");
    let owner = world.daemon().unwrap().status("Uid");
    assert_eq!(owner.to_string(), world.sh("id -u").ok().trim());
    assert_eq!(world.client().read("session/idx").unwrap(), "");
    as_init("stop");
    assert!(world.daemon().is_none());
}

#[test]
fn systemd_accepts_the_unit() {
    let Some(analyze) = require("systemd-analyze") else { return };
    let world = World::new();
    let unit = install(&world, "olliesrv.service");
    let mut command = world.command(analyze);
    command.env("XDG_RUNTIME_DIR", world.path("ns")).args(["--user", "--man=no", "verify"]);
    let output = world.run_command(command.arg(unit), "");
    assert!(output.code == Some(0) && !output.stderr.contains("olliesrv"), "{output:?}");
}

#[test]
fn the_autostart_entry_is_valid_and_starts_the_daemon() {
    let Some(validate) = require("desktop-file-validate") else { return };
    let world = World::new();
    let entry = install(&world, "olliesrv.desktop");
    assert_eq!(world.run_command(world.command(validate).arg(&entry), "").ok(), "");
    world.sh(world.read(entry).lines().find_map(|line| line.strip_prefix("Exec=")).unwrap()).ok();
    assert!(world.daemon().is_some());
}
