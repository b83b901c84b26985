//! The `gpufleet-agent` command.

fn main() -> std::process::ExitCode {
    gpufleet_agent::main()
}
