//! `tidemalloc leaks`.

use std::process::ExitCode;

use anyhow::Result;

use crate::launch::Launch;
use crate::records::{Detail, Exports, LeakOptions, Report, Session};

/// Report the blocks that a program can no longer reach when it exits
///
/// Exits with 1 if there is a leak, and otherwise as the program did.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc leaks --suppressions known.txt -- ./unit-tests")]
pub struct Arguments {
    #[command(flatten)]
    leaks: LeakOptions,

    #[command(flatten)]
    detail: Detail,

    #[command(flatten)]
    session: Session,

    #[command(flatten)]
    launch: Launch,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = Report::new(arguments.detail, arguments.leaks, Exports::default())?;
    arguments.session.run(&arguments.launch, &[("TIDEMALLOC_LEAKS", "on".into())], &report)
}
