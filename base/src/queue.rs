//! Messages from thread to thread.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::lock;

/// An unbounded queue shared by its clones. It never closes: the end is one more message. A channel
/// would compile three implementations, about 10 KB, for each type of message.
pub struct Queue<T>(Arc<Shared<T>>);

struct Shared<T> {
    messages: Mutex<VecDeque<T>>,
    arrived: Condvar,
}

impl<T> Queue<T> {
    pub fn push(&self, message: T) {
        lock(&self.0.messages).push_back(message);
        self.0.arrived.notify_one();
    }

    /// The oldest message, once there is one.
    pub fn wait(&self) -> T {
        let mut messages = lock(&self.0.messages);
        loop {
            if let Some(message) = messages.pop_front() {
                return message;
            }
            messages = self.0.arrived.wait(messages).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Takes messages for as long as that needs no waiting.
    pub fn ready(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| lock(&self.0.messages).pop_front())
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Arc::new(Shared { messages: Mutex::default(), arrived: Condvar::new() }))
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn messages_cross_threads_in_order() {
        let queue = super::Queue::default();
        let sender = queue.clone();
        std::thread::spawn(move || (0..1000).for_each(|number| sender.push(number)));
        assert!((0..1000).all(|number| queue.wait() == number));
        queue.push(7);
        assert_eq!(queue.ready().collect::<Vec<_>>(), [7]);
    }
}
