//! Cancellation that reaches a blocked thread at once.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::{Monitor, lock};

/// A one-way switch shared by its clones. Whoever blocks registers a way to be woken with
/// [`Cancel::on_cancel`], such as shutting a socket, or waits in a [`Monitor`].
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

/// Withdraws its action when dropped.
#[must_use = "dropping this withdraws the action"]
pub struct OnCancel {
    state: Weak<Mutex<State>>,
    key: u64,
}

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct State {
    cancelled: bool,
    next_key: u64,
    /// In order of key.
    actions: Vec<(u64, Action)>,
    /// Keeps a child tied to its parent for as long as the child lives.
    parent: Option<OnCancel>,
}

impl Cancel {
    pub fn new() -> Self {
        Self::default()
    }

    /// A switch that this one also throws, and that can be thrown alone.
    pub fn child(&self) -> Self {
        let child = Self::new();
        let weak = Arc::downgrade(&child.0);
        let tie = self.on_cancel(move || {
            if let Some(state) = weak.upgrade() {
                Self(state).cancel();
            }
        });
        lock(&child.0).parent = Some(tie);
        child
    }

    pub fn cancel(&self) {
        let actions = {
            let mut state = lock(&self.0);
            state.cancelled = true;
            std::mem::take(&mut state.actions)
        };
        actions.into_iter().for_each(|(_, action)| action());
    }

    /// Throws the switch when the result is dropped.
    pub fn on_drop(&self) -> impl Send + use<> {
        struct Thrower(Cancel);
        impl Drop for Thrower {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        Thrower(self.clone())
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.0).cancelled
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Runs `action` on the cancelling thread, or here if that has already happened. It must not
    /// block, and may still be running when the returned guard is dropped.
    pub fn on_cancel(&self, action: impl FnOnce() + Send + 'static) -> OnCancel {
        self.register(Box::new(action))
    }

    fn register(&self, action: Action) -> OnCancel {
        let mut state = lock(&self.0);
        let key = state.next_key;
        state.next_key += 1;
        if state.cancelled {
            drop(state);
            action();
        } else {
            state.actions.push((key, action));
        }
        OnCancel { state: Arc::downgrade(&self.0), key }
    }

    pub fn sleep(&self, duration: Duration) -> Result<(), Cancelled> {
        let deadline = Instant::now().checked_add(duration);
        Monitor::new(()).wait_until(self, deadline, |()| None::<()>).map(drop)
    }
}

impl Drop for OnCancel {
    fn drop(&mut self) {
        if let Some(state) = self.state.upgrade() {
            // Dropped after the lock is let go: what the action holds may own other guards.
            let _action = {
                let actions = &mut lock(&state).actions;
                actions
                    .binary_search_by_key(&self.key, |(key, _)| *key)
                    .map(|place| actions.remove(place))
            };
        }
    }
}

impl std::fmt::Debug for Cancel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Cancel").field(&self.is_cancelled()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_down_and_not_up() {
        let parent = Cancel::new();
        let (first, second) = (parent.child(), parent.child());
        let grandchild = second.child();
        first.cancel();
        assert!(!parent.is_cancelled() && !second.is_cancelled());
        parent.cancel();
        assert!(grandchild.is_cancelled() && parent.child().is_cancelled());
    }

    #[test]
    fn a_dropped_child_leaves_nothing_in_its_parent() {
        let parent = Cancel::new();
        drop(parent.child());
        assert!(lock(&parent.0).actions.is_empty());
    }

    #[test]
    fn ends_a_sleep() {
        let cancel = Cancel::new();
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| cancel.sleep(Duration::MAX));
            cancel.cancel();
            assert_eq!(sleeper.join().unwrap(), Err(Cancelled));
        });
    }
}
