//! The package that owns the programs. Each is a few lines in `bin/` over a crate of the workspace.
