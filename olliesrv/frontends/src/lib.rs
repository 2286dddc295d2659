//! The front ends for people. Each is a plain 9P client of the daemon.
