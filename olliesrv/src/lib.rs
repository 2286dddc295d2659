//! The daemon: sessions, agents and model backends behind a 9P tree.

pub mod backend;
pub mod message;
pub mod oneshot;
