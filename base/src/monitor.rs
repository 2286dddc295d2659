//! Shared state that threads can wait on, and be cancelled out of.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

use crate::{Cancel, Cancelled};

/// Locks without regard to poison: a panic must fail one request, not all that come after it.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mutex with its waiters. It parks threads where a condvar might be expected, because a
/// [`Cancel`] can unpark a thread without sharing ownership of what that thread waits on.
#[derive(Default)]
pub struct Monitor<T>(Mutex<Inner<T>>);

#[derive(Default)]
struct Inner<T> {
    value: T,
    waiters: Vec<Thread>,
}

impl<T> Monitor<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(Inner { value, waiters: Vec::new() }))
    }

    /// Uses the value without waking anyone.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut lock(&self.0).value)
    }

    /// Changes the value and has every waiter look again.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut inner = lock(&self.0);
        let result = change(&mut inner.value);
        let waiters = std::mem::take(&mut inner.waiters);
        drop(inner);
        waiters.iter().for_each(Thread::unpark);
        result
    }

    /// Waits until `ready` gives something. What `ready` changes wakes nobody.
    pub fn wait<R>(
        &self,
        cancel: &Cancel,
        ready: impl FnMut(&mut T) -> Option<R>,
    ) -> Result<R, Cancelled> {
        self.wait_until(cancel, None, ready)?.ok_or(Cancelled)
    }

    /// Like [`Monitor::wait`], but gives `None` at the deadline.
    pub fn wait_until<R>(
        &self,
        cancel: &Cancel,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut T) -> Option<R>,
    ) -> Result<Option<R>, Cancelled> {
        let mut result = None;
        park_until(cancel, deadline, &mut |this, will_park| {
            let mut inner = lock(&self.0);
            inner.waiters.retain(|waiter| waiter.id() != this.id());
            result = ready(&mut inner.value);
            if result.is_none() && will_park {
                inner.waiters.push(this.clone());
            }
            result.is_some()
        })?;
        Ok(result)
    }
}

/// The part of a wait that is the same for every type. `look` says whether it is over, and if not,
/// enlists the thread when it is about to park.
fn park_until(
    cancel: &Cancel,
    deadline: Option<Instant>,
    look: &mut dyn FnMut(&Thread, bool) -> bool,
) -> Result<(), Cancelled> {
    let this = thread::current();
    let sleeper = this.clone();
    let _wake = cancel.on_cancel(move || sleeper.unpark());
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let (standing, is_late) = (cancel.check(), left.is_some_and(|left| left.is_zero()));
        if look(&this, standing.is_ok() && !is_late) {
            return Ok(());
        }
        if standing.is_err() || is_late {
            return standing;
        }
        left.map_or_else(thread::park, thread::park_timeout);
    }
}
