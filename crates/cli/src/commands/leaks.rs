//! `tidemalloc leaks`.

use std::process::ExitCode;

use anyhow::Result;

use crate::records::{Extras, LeakOptions, Session};

/// Report the blocks that a program can no longer reach when it exits
///
/// Exits with 1 if there is a leak, and otherwise as the program did.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc leaks --suppressions known.txt -- ./unit-tests")]
pub struct Arguments {
    #[command(flatten)]
    leaks: LeakOptions,

    #[command(flatten)]
    session: Session,
}

pub fn run(Arguments { leaks, session }: Arguments) -> Result<ExitCode> {
    session.run(&[("TIDEMALLOC_LEAKS", "on".into())], Extras { leaks, ..Extras::default() })
}
