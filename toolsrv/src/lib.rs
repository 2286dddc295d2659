//! Runs tools under Landlock, and is the library through which the daemon reaches them.
//!
//! `server` is the `toolsrv` program and `client` is the daemon's side of it. `offer` finds tools
//! and skills for both. `remote` is how the one reaches the other on another host.

pub mod cli;
mod client;
mod error;
mod host_lock;
mod launch;
mod offer;
mod place;
mod private;
mod process;
mod protocol;
mod question;
mod remote;
pub mod sandbox;
mod server;
mod wait;
mod yaml;

use std::thread;

pub use client::{Call, Claim, Ended, Hold, Host, Listener, Pass, Paused};
pub use error::Error;
pub use offer::{Scope, Skill, Survey, Tier, Tool, catalogue};
pub use protocol::{Image, Output};
pub use sandbox::{Folder, Rights};

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    error::Doing::doing(base::spawn(name, work), "start a thread")
}

/// `work` is not generic, so that all callers share one copy of the code that starts a thread.
fn spawn_scoped<'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: &str,
    work: &'scope (dyn Fn() + Sync),
) -> std::io::Result<()> {
    let builder = thread::Builder::new().name(name.into()).stack_size(base::STACK_SIZE);
    builder.spawn_scoped(scope, work).map(drop)
}
