//! Exit codes: 0 for success, 1 for a finding, 2 for an error, and the shell's 126 and 127.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use crate::launch::CannotRun;

/// Bad usage, or the command could not do its job.
const ERROR: u8 = 2;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const BROKEN_PIPE: u8 = 128 + libc::SIGPIPE as u8;

/// Prints `error` as one line and picks the exit code for it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // A reader that has seen enough, such as `head`, is not worth a message.
    if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) {
        return BROKEN_PIPE.into();
    }
    eprintln!("tidemalloc: {error:#}");
    ExitCode::from(match error.downcast_ref::<CannotRun>() {
        Some(failure) if failure.cause.kind() == ErrorKind::NotFound => NOT_FOUND,
        Some(_) => NOT_EXECUTABLE,
        None => ERROR,
    })
}
