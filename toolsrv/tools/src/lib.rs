//! The one executable behind the bundled tools.
