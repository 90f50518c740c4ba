//! Starting a program on the allocator.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt, io};

use anyhow::{Context, Result, ensure};

use crate::inspect::{Module, Obstacle, Program};
use crate::library::Library;

/// The trailing `PROGRAM [ARGS]...` of a subcommand, and the library to run it on.
#[derive(clap::Args)]
pub struct Launch {
    #[command(flatten)]
    pub library: Library,

    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

impl Launch {
    /// The program as the user named it.
    pub fn program(&self) -> &Path {
        Path::new(&self.words[0])
    }

    /// The command with tidemalloc preloaded.
    pub fn command(&self) -> Result<Command> {
        let mut command = self.plain_command();
        preload(&mut command, &self.library.locate()?);
        Ok(command)
    }

    /// The command as the user's shell would have run it.
    pub fn plain_command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.words[1..]);
        if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
            // SAFETY: `signal` is async-signal-safe, and `SIG_IGN` runs no code.
            unsafe {
                command.pre_exec(|| {
                    libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                    Ok(())
                });
            }
        }
        command
    }

    /// Warns on stderr if the preload cannot take effect, and returns the reason.
    pub fn warn_if_ineffective(&self) -> Result<Option<Obstacle>> {
        let library = self.read_library()?;
        let path = &library.path;
        ensure!(library.is_ours() && library.exports_malloc, "{path:?} is not libtidemalloc.so");
        Ok(self.warn_about_preloading(&library))
    }

    pub fn read_library(&self) -> Result<Module> {
        let path = self.library.locate()?;
        Module::read(&path, &path).with_context(|| format!("cannot use {path:?}"))
    }

    /// The same warning, for any `library`.
    pub fn warn_about_preloading(&self, library: &Module) -> Option<Obstacle> {
        // What cannot be examined is left to `exec`, which runs it or says why not.
        let program = Program::find(self.program()).ok()?;
        let obstacle = Obstacle::to_preloading(&program, library);
        if let Some(obstacle) = &obstacle {
            let (path, remedy) = (&program.executable.path, obstacle.remedy());
            eprintln!(
                "tidemalloc: warning: {path:?} will not run on tidemalloc: {obstacle}. What to do: {remedy}"
            );
        }
        obstacle
    }

    /// Explains a failed `exec` or `spawn`.
    pub fn cannot_run(&self, cause: io::Error) -> anyhow::Error {
        CannotRun { program: self.program().into(), cause }.into()
    }
}

/// Puts `library` ahead of whatever our own environment preloads.
pub fn preload(command: &mut Command, library: &Path) {
    let mut list = OsString::from(library);
    if let Some(inherited) = env::var_os("LD_PRELOAD").filter(|list| !list.is_empty()) {
        list.push(":");
        list.push(inherited);
    }
    command.env("LD_PRELOAD", list);
}

/// A program could not be started. It ends the command with the shell's code, 126 or 127.
#[derive(Debug)]
pub struct CannotRun {
    pub program: PathBuf,
    pub cause: io::Error,
}

impl fmt::Display for CannotRun {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot run {:?}: {}", self.program, self.cause)
    }
}

impl std::error::Error for CannotRun {}

/// Services inherit an ignored SIGPIPE from systemd and may rely on it. Rust overwrites the
/// disposition before `main` and resets it for children, so a constructor notes it first.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: `SIG_IGN` runs no code, and Rust's runtime is about to set the same.
        let inherited = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        SIGPIPE_WAS_IGNORED.store(inherited == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};
