//! The HTTP gateway and its web page.

fn main() -> std::process::ExitCode {
    frontends::gateway::main()
}
