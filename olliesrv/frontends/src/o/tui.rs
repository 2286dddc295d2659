//! `o tui`: the chat in tmux, beside a pane with the state and the plan.

use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};

use base::{fields, places};
use nix::sys::signal::Signal;

use super::arguments::Target;
use super::attachment::{Attachment, Status, Update};
use super::daemon::Daemon;
use super::line::{self, Line, Style};
use super::signals::{ENDING, Signals};
use super::stats::rounded;
use super::target::Agent;
use super::terminal::{self, Size};
use super::{Error, chat, connected, sessions, spawn};

/// What a pane needs to find the same daemon and look the same. A tmux server that is already
/// running would give it the values that the server was started with.
const CARRIED: [&str; 8] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "NAMESPACE",
    "DISPLAY",
    "OLLIE_ADDR",
    "NO_COLOR",
    "PATH",
];

/// Inside tmux it splits the window that it is in. Outside, it runs itself in a new tmux session.
pub fn run(target: &Target) -> Result<(), Error> {
    chat::require_terminal()?;
    let missing =
        || Error::Usage("tmux is not on PATH; `o` alone gives the chat without it".into());
    let program = places::on_path("tmux").ok_or_else(missing)?;
    let tmux = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments);
        command
    };
    connected(|daemon| {
        let agent = target.agent(daemon)?;
        let Some(pane) = places::variable("TMUX").and(places::variable("TMUX_PANE")) else {
            let name = format!("ollie-{}", base::text::head(&agent.id, 8));
            let mut session = tmux(&["new-session", "-A", "-s", &name]);
            return succeed(session.args(ourselves("tui", &agent)?).stdout(Stdio::inherit()))
                .map(drop);
        };
        let width = (Size::of_output().width / 3).clamp(1, 40).to_string();
        let mut split =
            tmux(&["split-window", "-dhP", "-F", "#{pane_id}", "-l", &width, "-t", &pane]);
        let panel = succeed(split.args(ourselves("panel", &agent)?))?;
        let chatted = chat::attach(daemon, agent);
        // The user may have closed it already.
        let _ = succeed(&mut tmux(&["kill-pane", "-t", panel.trim()]));
        chatted
    })
}

/// The side pane. It is redrawn whenever something happens in the agent's session.
pub fn panel(target: &Target) -> Result<(), Error> {
    let daemon = Daemon::dial()?;
    let signals = Signals::catch(ENDING.into_iter().chain([Signal::SIGWINCH]));
    let signals = signals.map_err(Error::system("catch signals"))?;
    let (sender, events) = crossbeam_channel::unbounded();
    let updates = sender.clone();
    let _attachment = Attachment::new(&daemon, target.agent(&daemon)?, move |update| {
        drop(updates.send(Ok(update)))
    })?;
    spawn(move || while sender.send(Err(signals.next(None))).is_ok() {})?;
    let mut status = None;
    for event in events {
        match event {
            Ok(Update::Status(now)) => status = Some(now),
            Ok(Update::Lost) => status = None,
            Err(Some(Signal::SIGWINCH)) => {}
            Ok(Update::Ended(_)) | Err(_) => break,
            Ok(_) => continue,
        }
        let Size { width, height } = Size::of_output();
        // One column goes to a margin.
        let width = (width - 1).max(1);
        let stopped = || vec![Line::new(Style::Warning, "the daemon has stopped").clip(width)];
        let lines = status.as_deref().map_or_else(stopped, |status| summary(status, width, height));
        let colour = line::has_colour(&io::stdout());
        let rows: Vec<_> =
            lines.iter().take(height).map(|line| format!(" {}", line.paint(colour))).collect();
        // The other screen, so that clearing it adds nothing to the pane's history.
        terminal::send(&format!("\x1b[?1049h\x1b[?25l\x1b[H\x1b[2J{}", rows.join("\r\n")))
            .map_err(Error::output)?;
    }
    Ok(())
}

fn summary(status: &Status, width: usize, height: usize) -> Vec<Line> {
    let Status { agent, peers, stats, plan, .. } = status;
    let plain = |text: &str| Some(Line::new(Style::Plain, text));
    let tokens = format!(
        "{} in, {} out",
        rounded(stats.count("input_tokens")),
        rounded(stats.count("output_tokens"))
    );
    let facts = [
        ("state", Some(sessions::state(&agent.state))),
        ("model", plain(sessions::model(agent))),
        ("context", stats.context().as_deref().and_then(plain)),
        ("tokens", plain(&tokens)),
        ("cost", stats.cost().as_deref().and_then(plain)),
    ];
    let facts: Vec<_> = facts
        .into_iter()
        .filter_map(|(name, value)| Some([Line::new(Style::Dim, name), value?]))
        .collect();
    let mut lines = vec![Line::new(Style::Bold, &format!("{}/{}", agent.session, agent.agent))];
    lines.extend(line::table(&facts));
    if peers.len() > 1 {
        let row = |peer: &crate::index::Row| {
            [Line::new(Style::Plain, &peer.agent), sessions::state(&peer.state)]
        };
        lines.extend([Line::default(), Line::new(Style::Bold, "Agents")]);
        lines.extend(line::table(&peers.iter().take(height / 3).map(row).collect::<Vec<_>>()));
    }
    lines.extend([Line::default(), Line::new(Style::Bold, "Plan")]);
    let mut lines: Vec<_> = lines.into_iter().map(|line| line.clip(width)).collect();
    lines.extend(checklist(plan, width, height.saturating_sub(lines.len())));
    lines
}

/// Of a plan too long for the pane, steps that are done give way to those that are not.
fn checklist(plan: &str, width: usize, height: usize) -> Vec<Line> {
    if plan.trim().is_empty() {
        return vec![Line::new(Style::Dim, "none yet")];
    }
    let (mut rows, mut first_open) = (Vec::new(), None);
    for step in plan.lines() {
        let text = step.trim_start().trim_start_matches(['-', '*', ' ']);
        let is_done = text.starts_with("[x]") || text.starts_with("[X]");
        let is_open = text.starts_with("[ ]");
        first_open = first_open.or(is_open.then_some(rows.len()));
        let hang = step.len() - text.len() + if is_done || is_open { 4 } else { 0 };
        rows.extend(
            Line::new(if is_done { Style::Dim } else { Style::Plain }, step).wrap(width, hang),
        );
    }
    rows.split_off(rows.len().saturating_sub(height).min(first_open.unwrap_or(0)))
}

/// Arguments for tmux that run `o COMMAND` on `agent`.
fn ourselves(command: &str, agent: &Agent) -> Result<Vec<OsString>, Error> {
    let program =
        places::program("o").ok_or_else(|| Error::Program("cannot find o itself".into()))?;
    let value = |name: &str| fields::shell_quote(&std::env::var(name).unwrap_or_default());
    let set = |name: &&str| match places::variable(name) {
        Some(_) => format!("export {name}={};", value(name)),
        None => format!("unset {name};"),
    };
    let script = CARRIED.iter().map(set).collect::<String>() + "exec \"$0\" \"$@\"";
    let (session, agent) = (&agent.session_id, &agent.id);
    Ok(vec![
        "/bin/sh".into(),
        "-c".into(),
        script.into(),
        program.into(),
        command.into(),
        session.into(),
        agent.into(),
    ])
}

/// Runs tmux, and gives what it printed.
fn succeed(tmux: &mut Command) -> Result<String, Error> {
    let output = tmux.stdin(Stdio::inherit()).output().map_err(Error::system("run tmux"))?;
    if !output.status.success() {
        return Err(Error::Program(format!(
            "tmux: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
