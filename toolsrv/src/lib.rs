//! Runs tools under Landlock, and is the library through which the daemon reaches them.

pub mod sandbox;
