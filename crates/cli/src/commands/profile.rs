//! `tidemalloc profile`.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::records::{Exports, Extras, Session};

/// Show who holds memory at the peak and at the end, and who allocates most
///
/// Allocations are sampled, which costs too little to disturb the program. Each process that it
/// starts is reported apart.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tidemalloc profile --flame-graph heap.svg -- ./server\n  \
                        TIDEMALLOC_PROFILE=on ./server &  tidemalloc profile --pid $!")]
#[command(mut_arg("words", |words| words.required(false).required_unless_present("pid")))]
pub struct Arguments {
    /// Take a snapshot of a running process that is being profiled
    #[arg(long, conflicts_with_all = ["words", "interval", "exact", "records"])]
    pid: Option<u32>,

    /// The mean distance between samples, such as 64K [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = interval)]
    interval: Option<usize>,

    /// Count every block instead of sampling, which is slower
    #[arg(long, conflicts_with = "interval")]
    exact: bool,

    #[command(flatten)]
    exports: Exports,

    #[command(flatten)]
    session: Session,
}

pub fn interval(text: &str) -> Result<usize> {
    tidemalloc::debug::parse_interval(text.as_bytes())
        .context("expected a size from 1 to 128M, such as 64K")
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let extras = Extras { exports: arguments.exports, ..Extras::default() };
    if let Some(pid) = arguments.pid {
        return arguments.session.snapshot(pid, extras);
    }
    let mode = match arguments.interval {
        Some(interval) => interval.to_string(),
        None => if arguments.exact { "exact" } else { "on" }.into(),
    };
    arguments.session.run(&[("TIDEMALLOC_PROFILE", mode)], extras)
}
