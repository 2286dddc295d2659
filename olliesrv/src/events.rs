//! What happens in the daemon, for whoever listens. A slow listener holds up nobody.

use std::collections::VecDeque;
use std::fmt::Arguments;

use base::{Cancel, Cancelled, Monitor, text};
use uuid::Uuid;

/// How far a listener may fall behind before it loses events.
const BACKLOG: usize = 4096;
/// How many events one read takes, which bounds what a listener that stalls can hold.
const BATCH: usize = 64;

#[derive(Default)]
pub struct Events(Monitor<Ring>);

#[derive(Default)]
struct Ring {
    /// The latest events. None are kept while nobody listens.
    events: VecDeque<Event>,
    next_number: u64,
    listeners: usize,
}

#[derive(Clone)]
pub struct Event {
    /// Agents who can see this session may see the event. Without one it is the owner's alone.
    pub session: Option<Uuid>,
    pub line: String,
}

pub struct Listener {
    events: &'static Events,
    next_number: u64,
}

impl Events {
    pub fn publish(&self, session: Option<Uuid>, line: Arguments<'_>) {
        self.0.update(|ring| {
            if ring.listeners == 0 {
                return;
            }
            if ring.events.len() == BACKLOG {
                ring.events.pop_front();
            }
            let line = format!("{}\n", text::one_line(&line.to_string()));
            ring.events.push_back(Event { session, line });
            ring.next_number += 1;
        });
    }

    pub fn listen(&'static self) -> Listener {
        self.0.with(|ring| {
            ring.listeners += 1;
            Listener { events: self, next_number: ring.next_number }
        })
    }
}

impl Listener {
    /// Waits for events. Gives how many were lost before them, too.
    pub fn next(&mut self, cancel: &Cancel) -> Result<(u64, Vec<Event>), Cancelled> {
        self.events.0.wait(cancel, |ring| {
            let oldest = ring.next_number - ring.events.len() as u64;
            let lost = oldest.saturating_sub(self.next_number);
            let unseen = ring.events.range((self.next_number + lost - oldest) as usize..);
            let events: Vec<Event> = unseen.take(BATCH).cloned().collect();
            self.next_number += lost + events.len() as u64;
            (!events.is_empty()).then_some((lost, events))
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.events.0.with(|ring| {
            ring.listeners -= 1;
            if ring.listeners == 0 {
                ring.events = VecDeque::new();
            }
        });
    }
}
