//! The subcommands. Each module has an `Arguments` type and a `run` function.

mod check;
mod compare;
mod completions;
mod doctor;
mod leaks;
mod profile;
mod report;
mod run;
mod stats;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Arguments),
    Compare(compare::Arguments),
    Doctor(doctor::Arguments),
    Stats(stats::Arguments),
    Profile(profile::Arguments),
    Leaks(leaks::Arguments),
    Check(check::Arguments),
    Report(report::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(arguments) => run::run(arguments),
            Self::Compare(arguments) => compare::run(arguments),
            Self::Doctor(arguments) => doctor::run(arguments),
            Self::Stats(arguments) => stats::run(arguments),
            Self::Profile(arguments) => profile::run(arguments),
            Self::Leaks(arguments) => leaks::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Report(arguments) => report::run(arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
