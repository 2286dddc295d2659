fn main() -> std::process::ExitCode {
    toolsrv::cli::main()
}
