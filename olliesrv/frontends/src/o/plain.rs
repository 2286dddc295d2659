//! The chat as plain text that is only ever added to: for acme, and for a terminal that cannot
//! move its cursor, such as those of Emacs and 9term.

use std::io::{self, BufRead};

use base::text;
use nix::sys::signal::Signal;

use super::attachment::{Attachment, Update};
use super::bypass::{self, CHOICES, Question};
use super::daemon::Daemon;
use super::line::{self, Line};
use super::signals::Signals;
use super::story::Entry;
use super::target::Agent;
use super::{Error, input, spawn, terminal};

/// Only for cutting a call's line short: whatever shows the text also wraps it.
const CALL_WIDTH: usize = 120;

#[derive(Default)]
pub struct Page {
    /// How many newlines the text ends with, or `None` while there is no text.
    newlines: Option<usize>,
    last: Option<std::mem::Discriminant<Entry>>,
}

enum Event {
    Line(String),
    End,
    Interrupt,
    Update(Update),
}

impl Page {
    /// The text to add for `entries`.
    pub fn add(&mut self, entries: &[Entry]) -> String {
        entries.iter().map(|entry| self.add_one(entry)).collect()
    }

    /// The text to add for a paragraph that is not part of the conversation.
    pub fn notice(&mut self, notice: &str) -> String {
        self.last = None;
        self.append(2, &format!("{}\n", text::visible(notice.trim_end())))
    }

    fn add_one(&mut self, entry: &Entry) -> String {
        let paint = |lines: Vec<Line>| line::paint_all(&lines, false);
        let text = match entry {
            Entry::Speech(speech) => text::visible(&speech.replace('\r', "")).into_owned(),
            Entry::Result(..) => paint(entry.lines(CALL_WIDTH)),
            _ => paint(entry.lines(usize::MAX)),
        };
        if text.is_empty() {
            return text;
        }
        let kind = std::mem::discriminant(entry);
        let continues = match entry {
            Entry::Speech(_) | Entry::Result(..) => self.last == Some(kind),
            _ => matches!(entry, Entry::Info(_)),
        };
        self.last = Some(kind);
        self.append(if continues { 0 } else { 2 }, &text)
    }

    /// Gives `text`, led by what it takes to have `newlines` before it.
    fn append(&mut self, newlines: usize, text: &str) -> String {
        let added =
            "\n".repeat(self.newlines.map_or(0, |have| newlines.saturating_sub(have))) + text;
        self.newlines = Some(added.len() - added.trim_end_matches('\n').len());
        added
    }
}

/// A line is a prompt.
pub fn run(daemon: &Daemon, agent: Agent) -> Result<(), Error> {
    let (sender, events) = crossbeam_channel::unbounded();
    let (lines, interrupts) = (sender.clone(), sender.clone());
    let signals = Signals::catch([Signal::SIGINT]).map_err(Error::system("catch signals"))?;
    let attachment =
        Attachment::new(daemon, agent, move |update| drop(sender.send(Event::Update(update))))?;
    spawn(
        move || while signals.next(None).is_some() && interrupts.send(Event::Interrupt).is_ok() {},
    )?;
    spawn(move || {
        let typed = io::stdin().lock().split(b'\n').map_while(Result::ok);
        let typed = typed.map(|line| input::decode(&line)).take_while(|line| line.trim() != "!q");
        typed.map(Event::Line).chain([Event::End]).for_each(|event| drop(lines.send(event)));
    })?;
    let (mut page, mut question) = (Page::default(), None::<Question>);
    for event in events {
        let text = match event {
            Event::End => break,
            Event::Interrupt => {
                attachment.stop();
                continue;
            }
            Event::Line(line) => {
                match bypass::verdict(&line).and_then(|verdict| Some((question.clone()?, verdict)))
                {
                    Some((question, verdict)) => attachment.answer(question, verdict),
                    None if line.trim().is_empty() => {}
                    None => attachment.submit(line),
                }
                continue;
            }
            Event::Update(Update::Attached { title, .. }) => page.notice(&format!("ollie {title}")),
            Event::Update(Update::Entries(entries)) => page.add(&entries),
            Event::Update(Update::Status(status)) => {
                let before = std::mem::replace(&mut question, status.questions.first().cloned());
                let Some(new) = question.as_ref().filter(|_| question != before) else { continue };
                page.notice(&format!("{}allow? ({CHOICES})", line::paint_all(&new.lines(), false)))
            }
            Event::Update(Update::Refused(_, cause)) => {
                cause.map(|cause| page.notice(&cause)).unwrap_or_default()
            }
            Event::Update(Update::Lost) => {
                page.notice("the daemon has stopped; a prompt starts it again")
            }
            Event::Update(Update::Ended(error)) => return Err(error),
        };
        terminal::send(&text).map_err(Error::output)?;
    }
    attachment.leave();
    Ok(())
}
