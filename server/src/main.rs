//! The `gpufleet-server` command.

fn main() -> std::process::ExitCode {
    gpufleet_server::main()
}
