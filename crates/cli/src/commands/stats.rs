//! `tidemalloc stats`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tidemalloc::debug::stats::Format;

use crate::target::Target;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show where a running process's resident memory is
///
/// The process is read from outside, as a debugger would, but is not stopped.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc stats --watch $(pidof redis-server)")]
pub struct Arguments {
    /// The process
    pid: u32,

    /// Repeat until the process ends
    #[arg(long)]
    watch: bool,

    /// The time between readings, such as 5, 2s or 500ms; implies --watch [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = period)]
    every: Option<Duration>,

    #[arg(long, default_value = "text", ignore_case = true, help = "How to print the figures")]
    #[arg(value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| Format::named(name.as_bytes()).context("unknown")))]
    format: Format,
}

fn period(text: &str) -> Result<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" | "s" => Some(1.0),
        "ms" => Some(0.001),
        "m" | "min" => Some(60.0),
        _ => None,
    };
    let seconds = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, number)| unit * number);
    let period = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    period.filter(|period| !period.is_zero()).context("expected a time such as 5, 2s or 500ms")
}

pub fn run(Arguments { pid, watch, every, format }: Arguments) -> Result<ExitCode> {
    let (target, mut output) = (Target::open(pid)?, io::stdout());
    let period = every.or(watch.then_some(Duration::from_secs(1)));
    let mut report = target.stats()?;
    loop {
        if period.is_some() && format == Format::Text && output.is_terminal() {
            output.write_all(CLEAR_SCREEN.as_bytes())?;
        }
        output.write_all(report.render(format).as_bytes())?;
        let Some(period) = period else { return Ok(ExitCode::SUCCESS) };
        if format != Format::Json {
            writeln!(output)?;
        }
        thread::sleep(period);
        report = match target.stats() {
            Err(_) if !target.is_running() => {
                eprintln!("tidemalloc: process {pid} has ended");
                return Ok(ExitCode::SUCCESS);
            }
            next => next?,
        };
    }
}
