//! What every part of ollie shares. It knows nothing of 9P, agents or tools.

pub mod bundled;
mod cancel;
pub mod fields;
pub mod files;
mod monitor;
pub mod places;
pub mod secret;
pub mod text;

pub use cancel::{Cancel, Cancelled, OnCancel};
pub use monitor::{Monitor, lock};
