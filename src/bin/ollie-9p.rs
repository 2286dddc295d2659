fn main() -> std::process::ExitCode {
    p9::cli::main()
}
