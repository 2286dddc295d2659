//! Every program in one file, which acts as the one that it is called by.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let called = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    match called.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "ollie-9p" => looking_up_hosts(p9::cli::main),
        "ollie-tool" => tools::cli::main(),
        "toolsrv" => toolsrv::cli::main(),
        "olliesrv" => looking_up_hosts(olliesrv::cli::main),
        "ollie-httpgw" => looking_up_hosts(frontends::gateway::main),
        // People give this one names of their own.
        _ => looking_up_hosts(frontends::o::main),
    }
}

/// Keeps a static glibc to the two ways of finding a host that it has built in. For any other it
/// would load the machine's own libraries, which crashes unless they are of the very same version.
fn looking_up_hosts(program: fn() -> ExitCode) -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both are strings that end in NUL and live for ever, and no thread has started.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
    program()
}
