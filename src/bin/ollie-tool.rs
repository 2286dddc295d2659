//! The one executable behind the bundled tools.

fn main() -> std::process::ExitCode {
    tools::cli::main()
}
