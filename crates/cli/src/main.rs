//! The `tidemalloc` command.

mod commands;
mod exit;
mod inspect;
mod launch;
mod library;
mod records;
mod target;

use std::process::ExitCode;

use clap::Parser;

/// Run, examine and compare programs on the tidemalloc allocator.
#[derive(Parser)]
#[command(name = "tidemalloc", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| exit::report(&error))
}
