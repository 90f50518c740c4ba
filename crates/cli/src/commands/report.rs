//! `tidemalloc report`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::records::{Detail, Extras, Record, Report};

/// Print the profiles, leaks and errors in records that programs have left
///
/// The programs and libraries must still be where they were. Exits with 1 on a leak or an error.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc report --pprof heap.pb.gz tidemalloc-4711-0.tide")]
pub struct Arguments {
    /// A record, or a directory of them
    #[arg(required = true, value_name = "RECORD")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    extras: Extras,

    #[command(flatten)]
    detail: Detail,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = Report::new(arguments.detail, arguments.extras)?;
    let mut records = Vec::new();
    for path in arguments.paths {
        let files = if path.is_dir() { Record::paths_in(&path)? } else { vec![path.clone()] };
        ensure!(!files.is_empty(), "there is no record in {path:?}");
        for file in files {
            records.push(Record::open(&file)?);
        }
    }
    let mut text = Vec::new();
    let found = report.write(&records, &mut text)?;
    io::stdout().write_all(&text)?;
    Ok(if found { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
