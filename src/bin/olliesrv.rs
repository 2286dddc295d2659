fn main() -> std::process::ExitCode {
    olliesrv::cli::main()
}
