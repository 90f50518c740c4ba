//! `tidemalloc profile`.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::launch::Launch;
use crate::records::{Detail, Exports, LeakOptions, Report, Session};
use crate::target::Target;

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
    detail: Detail,

    #[command(flatten)]
    session: Session,

    #[command(flatten)]
    launch: Launch,
}

pub fn interval(text: &str) -> Result<usize> {
    tidemalloc::debug::parse_interval(text.as_bytes())
        .context("expected a size from 1 to 128M, such as 64K")
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = Report::new(arguments.detail, LeakOptions::default(), arguments.exports)?;
    if let Some(pid) = arguments.pid {
        let mut text = Vec::new();
        report.write(&[Target::open(pid)?.profile()?], &mut text)?;
        arguments.session.deliver(&text, &mut io::stdout())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mode = match arguments.interval {
        Some(interval) => interval.to_string(),
        None => if arguments.exact { "exact" } else { "on" }.into(),
    };
    arguments.session.run(&arguments.launch, &[("TIDEMALLOC_PROFILE", mode)], &report)
}
