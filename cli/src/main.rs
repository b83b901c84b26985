//! The `gpufleet` command.

fn main() -> std::process::ExitCode {
    gpufleet::main()
}
