//! The front ends for people. Each is a plain 9P client of the daemon.

mod blocks;
pub mod gateway;
mod index;
pub mod o;
mod pieces;
mod stats;
