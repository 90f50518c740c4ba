//! The order of the runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Command, ExitStatus, Stdio};
use std::{error, fmt};

use serde::{Deserialize, Serialize};

use crate::process::{self, Usage};
use crate::proof::{LoaderLog, Provider};

/// A command on one allocator.
pub struct Entrant<'a> {
    /// Makes the command, with the allocator preloaded or linked. It is told whether the run is
    /// only a warm-up, which may be shorter.
    pub command: Box<dyn Fn(bool) -> Command + 'a>,
    pub provider: Provider,
    /// Time it only once if that takes this many times as long as the fastest entrant.
    pub give_up_at: Option<f64>,
}

/// What a run printed. It stays in files, so that the measuring process stays small.
pub struct Output {
    pub stdout: File,
    pub stderr: File,
}

/// One run, and what the caller made of its output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run<T> {
    pub usage: Usage,
    pub findings: T,
}

/// Why an entrant has no figures.
#[derive(Debug)]
pub enum Failure {
    CannotStart(io::Error),
    Unsuccessful { status: ExitStatus, last_words: String },
    NotActive(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotStart(cause) => write!(formatter, "cannot start: {cause}"),
            Self::Unsuccessful { status, last_words } if last_words.is_empty() => {
                write!(formatter, "the command failed ({status})")
            }
            Self::Unsuccessful { status, last_words } => {
                write!(formatter, "the command failed ({status}): {last_words:?}")
            }
            Self::NotActive(reason) => write!(formatter, "not active: {reason}"),
        }
    }
}

impl error::Error for Failure {}

type Outcome<T> = Result<Vec<Run<T>>, Failure>;

/// How to measure. The commands get no input.
pub struct Contest<'a, T> {
    /// Timed runs of each entrant. With 0 the warm-up is the result, which suits counting events.
    pub repeats: usize,
    /// Seconds after which a run counts as hung.
    pub time_limit: Option<u32>,
    /// Reads each successful run's output. Without it, standard output is thrown away.
    pub read_output: Option<&'a dyn Fn(Output) -> io::Result<T>>,
    /// Called with the entrant's index as each of its `repeats + 1` turns ends or is passed over.
    pub on_turn: &'a dyn Fn(usize),
}

impl<T: Default> Contest<'_, T> {
    /// Each entrant's runs, of which there is at least one, or its first failure.
    pub fn run(&self, entrants: &[Entrant]) -> io::Result<Vec<Outcome<T>>> {
        let mut outcomes: Vec<Outcome<T>> = entrants.iter().map(|_| Ok(Vec::new())).collect();
        let mut order: Vec<usize> = (0..entrants.len()).collect();
        for round in 0..=self.repeats {
            let first_time = |runs: &Vec<Run<T>>| Some(runs.first()?.usage.seconds);
            let fastest =
                outcomes.iter().flatten().filter_map(first_time).fold(f64::INFINITY, f64::min);
            fastrand::shuffle(&mut order);
            for &index in &order {
                let entrant = &entrants[index];
                if let Ok(runs) = &mut outcomes[index]
                    && first_time(runs)
                        .zip(entrant.give_up_at)
                        .is_none_or(|(time, factor)| time < fastest * factor)
                {
                    match self.run_once(entrant, round == 0)? {
                        Ok(run) if round > 0 || self.repeats == 0 => runs.push(run),
                        Ok(_) => {}
                        Err(failure) => outcomes[index] = Err(failure),
                    }
                }
                (self.on_turn)(index);
            }
        }
        Ok(outcomes)
    }

    fn run_once(&self, entrant: &Entrant, prove: bool) -> io::Result<Result<Run<T>, Failure>> {
        let mut command = (entrant.command)(prove && self.repeats > 0);
        let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone()?);
        if self.read_output.is_some() {
            command.stdout(stdout.try_clone()?);
        }
        let log = prove.then(|| LoaderLog::request(&mut command)).transpose()?;

        let (status, usage) = match process::run(&mut command, self.time_limit) {
            Ok(ended) => ended,
            Err(cause) => return Ok(Err(Failure::CannotStart(cause))),
        };
        if !status.success() {
            return Ok(Err(Failure::Unsuccessful { status, last_words: last_line(stderr)? }));
        }
        if let Some(log) = log
            && let Some(reason) = log.objection(&entrant.provider)?
        {
            return Ok(Err(Failure::NotActive(reason)));
        }
        stdout.rewind()?;
        stderr.rewind()?;
        let findings = self.read_output.map(|read| read(Output { stdout, stderr })).transpose()?;
        Ok(Ok(Run { usage, findings: findings.unwrap_or_default() }))
    }
}

fn last_line(mut file: File) -> io::Result<String> {
    const LONGEST: u64 = 400;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST)))?;
    let mut tail = Vec::new();
    file.take(LONGEST).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().to_owned())
}
