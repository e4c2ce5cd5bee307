//! The `provebox` command.

fn main() -> std::process::ExitCode {
    provebox_cli::main()
}
