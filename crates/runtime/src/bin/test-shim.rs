//! The shim as a program of its own, for this crate's tests. Bulkhead runs it as a subcommand.

fn main() -> std::process::ExitCode {
    runtime::shim::main(|| ())
}
