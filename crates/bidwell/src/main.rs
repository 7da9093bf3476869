//! The `bidwell` command line.

use clap::Parser;

/// Runs services and batch tasks on a cluster of Linux hosts.
#[derive(Parser)]
#[command(version)]
struct Cli {}

fn main() {
    Cli::parse();
}
