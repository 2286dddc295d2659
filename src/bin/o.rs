fn main() -> std::process::ExitCode {
    frontends::o::main()
}
