//! Runs a program under a time-out and judges how it ended.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fmt, thread};

use crate::{library, report_skip};

/// The status with which `SKIP` in `check.h` exits.
const SKIPPED: i32 = 77;

/// Only a guard against hangs: no test measures speed.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// One run of a program. It inherits neither `LD_PRELOAD` nor any `TIDEMALLOC_` variable.
#[must_use]
#[derive(Clone)]
pub struct Run {
    emulator: Vec<String>,
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    directory: Option<PathBuf>,
    timeout: Duration,
}

impl Run {
    /// Any program of the host, on libc's allocator unless [`preloaded`](Self::preloaded).
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            emulator: Vec::new(),
            words: vec![program.as_ref().to_owned()],
            variables: Vec::new(),
            directory: None,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    pub(crate) fn through(self, emulator: Vec<String>) -> Self {
        Self { emulator, ..self }
    }

    pub fn preloaded(self) -> Self {
        self.env("LD_PRELOAD", &library().shared)
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn current_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The command, for a test that must talk to the program while it runs. It has no time-out.
    pub fn command(&self) -> Command {
        let mut words: Vec<OsString> = self.emulator.iter().map(OsString::from).collect();
        let mut variables = Vec::new();
        for (name, value) in &self.variables {
            // The emulator's own loader must not see the program's libraries.
            if !self.emulator.is_empty() && name.as_encoded_bytes().starts_with(b"LD_") {
                words.extend(["-E".into(), [name.clone(), value.clone()].join(OsStr::new("="))]);
            } else {
                variables.push((name, value));
            }
        }
        words.extend_from_slice(&self.words);
        let mut command = Command::new(&words[0]);
        for (name, _) in env::vars_os() {
            // Cargo's library path leads to debug builds.
            let unwanted = ["LD_PRELOAD", "LD_LIBRARY_PATH", "TIDEMALLOC_"];
            if unwanted.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.args(&words[1..]).envs(variables);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Runs the program to its end, whatever that is. A hang fails the test.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        let mut command = self.command();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let group = child.id().cast_signed();
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output().expect("the child is ours")));
        let in_time = receiver.recv_timeout(self.timeout);
        let hung = in_time.is_err();
        let output = in_time.unwrap_or_else(|_| {
            // SAFETY: `killpg` touches no memory, and the group is the one made above.
            unsafe { libc::killpg(group, libc::SIGKILL) };
            receiver.recv().expect("the waiting thread reports")
        });
        let mut stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        if let Some(notice) = stderr.find("qemu: uncaught target signal") {
            stderr.truncate(notice);
        }
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let outcome =
            Outcome { command: format!("{command:?}"), status: output.status, stdout, stderr };
        assert!(!hung, "still running after {:?}\n{outcome}", self.timeout);
        outcome
    }

    /// Asserts that the program exits with 0, or reports that it called `SKIP`.
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        let outcome = self.outcome();
        assert!(outcome.passes(), "{outcome}");
        outcome
    }

    /// Asserts that the program dies of `SIGABRT` with `message` on stderr.
    #[track_caller]
    pub fn aborts_with(self, message: &str) -> Outcome {
        let outcome = self.outcome();
        let as_expected = outcome.aborted() && outcome.stderr.contains(message);
        assert!(as_expected, "expected an abort with {message:?}\n{outcome}");
        outcome
    }
}

/// How a program ended. Its `Display` form is enough to repeat the run by hand.
pub struct Outcome {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Whether the program succeeded or skipped itself; a skip is reported.
    pub(crate) fn passes(&self) -> bool {
        let skipped = self.status.code() == Some(SKIPPED);
        if skipped {
            report_skip(self.stderr.trim_end());
        }
        skipped || self.status.success()
    }

    pub fn aborted(&self) -> bool {
        self.status.signal() == Some(libc::SIGABRT)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(formatter, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
