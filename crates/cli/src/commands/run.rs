//! `tidemalloc run`.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::inspect::Obstacle;
use crate::launch::Launch;

/// Run a program on tidemalloc
///
/// The program takes this command's place, so it keeps the process id, receives signals directly
/// and gives its own exit status. The programs that it starts run on tidemalloc too.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc run -- redis-server --port 7000")]
pub struct Arguments {
    /// Print where each process's memory is when it exits, as `tidemalloc stats` would
    #[arg(long)]
    stats: bool,

    #[command(flatten)]
    launch: Launch,
}

pub fn run(Arguments { stats, launch }: Arguments) -> Result<ExitCode> {
    let mut command = match launch.warn_if_ineffective()? {
        // These would fail to start beside the preload.
        Some(Obstacle::Checker(_) | Obstacle::Mismatch { .. }) => launch.plain_command(),
        // Otherwise the programs that it starts may still benefit.
        _ => launch.command()?,
    };
    command.envs(stats.then_some(("TIDEMALLOC_STATS", "on")));
    Err(launch.cannot_run(command.exec()))
}
