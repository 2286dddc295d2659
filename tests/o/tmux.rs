//! A terminal for the tests: a shell in a tmux server of the test's own.

use std::cell::RefCell;

use support::{World, eventually};

pub struct Tmux<'a> {
    world: &'a World,
    /// For the message of a test that fails.
    last_seen: RefCell<String>,
}

impl<'a> Tmux<'a> {
    /// 80 columns by 24 rows, running `command` at the shell's prompt. `None` without tmux.
    pub fn run(world: &'a World, command: &str) -> Option<Self> {
        support::require("tmux")?;
        let tmux = Self { world, last_seen: RefCell::default() };
        tmux.command(&[
            "-u",
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "env",
            "PS1=shell$ ",
            "sh",
        ]);
        tmux.see("shell$");
        tmux.enter(command);
        Some(tmux)
    }

    pub fn command(&self, arguments: &[&str]) -> String {
        self.world.run_command(self.client().args(arguments), "").ok()
    }

    /// By tmux's names for them, such as `C-c` and `Up`.
    pub fn press(&self, keys: &[&str]) {
        self.command(&[&["send-keys"], keys].concat());
    }

    pub fn type_in(&self, text: &str) {
        self.press(&["-l", "--", text]);
    }

    pub fn enter(&self, line: &str) {
        self.type_in(line);
        self.press(&["Enter"]);
    }

    pub fn paste(&self, text: &str) {
        self.command(&["set-buffer", text, ";", "paste-buffer", "-p"]);
    }

    /// Waits until the screen or its history shows `text`, and gives all of both.
    #[track_caller]
    pub fn see(&self, text: &str) -> String {
        self.until(text, &[], |screen| screen.contains(text))
    }

    /// Waits until `text` is the last thing on the screen.
    #[track_caller]
    pub fn see_last(&self, text: &str) -> String {
        self.until(text, &[], |screen| screen.trim_end().ends_with(text))
    }

    /// Waits until a capture made with `flags` is as wanted.
    #[track_caller]
    pub fn until(&self, what: &str, flags: &[&str], is_wanted: impl Fn(&str) -> bool) -> String {
        let capture = [&["capture-pane", "-p", "-S", "-"], flags].concat();
        eventually(what, || {
            self.last_seen.replace(self.command(&capture));
            is_wanted(&self.last_seen.borrow())
        });
        self.last_seen.borrow().clone()
    }

    pub fn variable(&self, name: &str) -> String {
        self.command(&["display-message", "-p", &format!("#{{{name}}}")]).trim_end().to_owned()
    }

    fn client(&self) -> std::process::Command {
        let mut client = self.world.command("tmux");
        // A tmux that is started inside this one keeps its socket in the scratch folder too.
        client.env("TMUX_TMPDIR", self.world.path("")).arg("-S").arg(self.world.path("tmux"));
        client
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", self.last_seen.borrow());
        }
        let _ = self.client().arg("kill-server").output();
    }
}
