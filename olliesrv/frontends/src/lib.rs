//! The front ends for people. Each is a plain 9P client of the daemon.

pub mod blocks;
pub mod gateway;
pub mod index;
pub mod o;
