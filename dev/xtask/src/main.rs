//! Generators and benchmarks. Internal to Bulkhead; run as `cargo xtask`.

mod bench;
mod notices;
mod roles;
mod schema;

use clap::Parser;

#[derive(Parser)]
#[command(about = "Development tasks for Bulkhead")]
enum Task {
    /// Measure Bulkhead beside stock Kubernetes.
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Check the licences of the dependencies, and print the notices that go with a binary.
    Notices(notices::Arguments),
    /// Regenerate the table of default roles from a stock server.
    Roles(roles::Arguments),
    /// Regenerate the table of built-in types from a Kubernetes release.
    Schema(schema::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(benchmark) => bench::run(&benchmark),
        Task::Notices(arguments) => notices::print(&arguments),
        Task::Roles(arguments) => roles::generate(&arguments),
        Task::Schema(arguments) => schema::generate(&arguments),
    }
}
