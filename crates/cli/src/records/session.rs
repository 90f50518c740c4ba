//! Running a program with diagnostics on, and reporting when it ends.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

use anyhow::{Context, Result, bail, ensure};
use tidemalloc::debug::format::flag;

use super::{Detail, Extras, Record, Report, output};
use crate::inspect::Obstacle;
use crate::launch::Launch;
use crate::target::Target;

/// The arguments that `profile`, `leaks` and `check` share.
#[derive(clap::Args)]
pub struct Session {
    #[command(flatten)]
    detail: Detail,

    /// Write the report to this file instead of standard error
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// Keep each process's record in this directory, for `tidemalloc report`
    #[arg(long, value_name = "DIRECTORY")]
    records: Option<PathBuf>,

    #[command(flatten)]
    launch: Launch,
}

impl Session {
    /// Exits with 1 on a finding, and otherwise as the program did.
    pub fn run(&self, variables: &[(&str, String)], extras: Extras) -> Result<ExitCode> {
        let (report, launch) = (Report::new(self.detail, extras)?, &self.launch);
        self.log.as_deref().map(output::check).transpose()?;
        // These would fail to start beside the preload.
        if let Some(Obstacle::Checker(_) | Obstacle::Mismatch { .. }) =
            launch.warn_if_ineffective()?
        {
            bail!("{:?} cannot be examined", launch.program());
        }
        let temporary;
        let directory = match &self.records {
            Some(kept) => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(kept)
                    .with_context(|| format!("cannot create {kept:?}"))?;
                path::absolute(kept)?
            }
            None => {
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                temporary = tempfile::Builder::new()
                    .prefix("tidemalloc-")
                    .permissions(private)
                    .tempdir()?;
                path::absolute(temporary.path())?
            }
        };
        let earlier = Record::paths_in(&directory)?;

        let mut command = launch.command()?;
        command
            .envs(variables.iter().cloned())
            .env("TIDEMALLOC_RECORDS", &directory)
            .env("TIDEMALLOC_SUPERVISED", "on");
        forward_signals();
        let mut child = command.spawn().map_err(|cause| launch.cannot_run(cause))?;
        CHILD.store(child.id() as i32, Ordering::Relaxed);
        let status = child.wait()?;
        CHILD.store(0, Ordering::Relaxed);

        let paths =
            Record::paths_in(&directory)?.into_iter().filter(|path| !earlier.contains(path));
        let records: Vec<_> = paths.map(|path| Record::open(&path)).collect::<Result<_>>()?;
        let program = launch.program();
        ensure!(
            !records.is_empty(),
            "{program:?} recorded nothing, so it did not run on tidemalloc; see `tidemalloc doctor`"
        );
        let mut text = Vec::new();
        if status.signal().is_some() && records.iter().all(|record| record.errors.is_empty()) {
            writeln!(
                text,
                "tidemalloc: {program:?} ended by {status}; this is what was recorded until then"
            )?;
        }
        let found = report.write(&records, &mut text)?;
        self.deliver(&text, &mut io::stderr())?;

        // Passing without having looked would mislead CI.
        let unscanned =
            records.iter().all(|record| record.has(flag::LEAKS) && record.scans.is_empty());
        ensure!(
            found || !unscanned || !status.success(),
            "{program:?} was not searched for leaks, which happens in `exit`"
        );
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        Ok(if found { ExitCode::FAILURE } else { ExitCode::from(code as u8) })
    }

    /// Reports the profile of a running process instead.
    pub fn snapshot(&self, pid: u32, extras: Extras) -> Result<ExitCode> {
        let mut text = Vec::new();
        Report::new(self.detail, extras)?.write(&[Target::open(pid)?.profile()?], &mut text)?;
        self.deliver(&text, &mut io::stdout())?;
        Ok(ExitCode::SUCCESS)
    }

    /// Writes the report to the log file if there is one.
    fn deliver(&self, text: &[u8], otherwise: &mut dyn Write) -> Result<()> {
        match &self.log {
            Some(path) => output::write(path, text),
            None => Ok(otherwise.write_all(text)?),
        }
    }
}

static CHILD: AtomicI32 = AtomicI32::new(0);

/// Stopping this command stops the program instead, so that there is still a report.
fn forward_signals() {
    extern "C" fn forward(signal: i32, information: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes the information, and these calls are async-signal-safe.
        unsafe {
            match CHILD.load(Ordering::Relaxed) {
                0 => {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                // The terminal has signalled the program too.
                _ if (*information).si_code == libc::SI_KERNEL => {}
                child => _ = libc::kill(child, signal),
            }
        }
    }
    for signal in
        [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2]
    {
        // SAFETY: zeroes are an empty action, and the handler has the form that SA_SIGINFO needs.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            // The program inherits an ignored signal, as under `nohup`.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = forward as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}
