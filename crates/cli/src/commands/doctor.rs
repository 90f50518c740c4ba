//! `tidemalloc doctor`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::inspect::{Program, diagnose, process};

/// Say which allocator serves a program or a process and, if it is not tidemalloc, why
///
/// A program is not run: the answer holds for starting it from this environment, LD_PRELOAD
/// included. A process is neither stopped nor changed.
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if tidemalloc serves it, 1 if not, 2 if it cannot be examined.

Examples:
  tidemalloc doctor ./server
  tidemalloc doctor 4242"
)]
pub struct Arguments {
    /// A command name, a path or a process id (write ./123 for a program named 123)
    #[arg(value_name = "PROGRAM|PID", value_hint = clap::ValueHint::CommandName)]
    target: PathBuf,
}

pub fn run(Arguments { target }: Arguments) -> Result<ExitCode> {
    let digits = target.to_str().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    let mut notes = Vec::new();
    let image = match digits {
        Some(id) => {
            process::image(id.parse().ok().with_context(|| format!("there is no process {id}"))?)?
        }
        None => {
            let program = Program::find(&target)?;
            if program.is_script {
                notes.push(
                    "this is the script's interpreter; the programs that it starts may differ",
                );
            }
            if program.set_id && !program.privileged {
                notes.push("it is set-id or has file capabilities, so LD_PRELOAD may not reach it for other users");
            }
            program.image()?
        }
    };
    let (server, obstacle) = diagnose(&image);

    let mut out = io::stdout().lock();
    writeln!(out, "Program:    {:?}", image.modules[0].path)?;
    for note in notes {
        writeln!(out, "Note:       {note}")?;
    }
    match server {
        Some(module) => writeln!(out, "Allocator:  {}, in {:?}", module.allocator(), module.path)?,
        None => writeln!(out, "Allocator:  none; nothing that it loads defines malloc")?,
    }
    let Some(obstacle) = obstacle else {
        writeln!(out, "Verdict:    tidemalloc is active")?;
        return Ok(ExitCode::SUCCESS);
    };
    writeln!(out, "Verdict:    tidemalloc is not active")?;
    writeln!(out, "Why:        {obstacle}")?;
    writeln!(out, "What to do: {}", obstacle.remedy())?;
    Ok(ExitCode::FAILURE)
}
