//! One run of a command.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// What a run cost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Wall time.
    pub seconds: f64,
    /// The peak RSS of the command, or of the biggest descendant that it waited for.
    pub peak_rss_bytes: u64,
}

impl Usage {
    pub fn peak_rss_mib(&self) -> f64 {
        self.peak_rss_bytes as f64 / f64::from(1 << 20)
    }
}

/// Runs `command` to its end, or until SIGALRM ends it after `time_limit` seconds.
pub fn run(command: &mut Command, time_limit: Option<u32>) -> io::Result<(ExitStatus, Usage)> {
    // `exec` carries the peak RSS of the address space that it replaces into the new program's.
    // After `posix_spawn` that is our own lifetime peak. Any `pre_exec` hook makes std call `fork`
    // instead, which leaves only our present anonymous pages and a little code: about 1 MiB.
    // SAFETY: `alarm` is async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            libc::alarm(time_limit.unwrap_or(0));
            Ok(())
        });
    }
    let start = Instant::now();
    let child = command.spawn()?.id() as libc::pid_t;
    let (mut status, mut usage) = (0, MaybeUninit::uninit());
    // SAFETY: both pointers are valid for writing, and nobody else waits for this child.
    while unsafe { libc::wait4(child, &mut status, 0, usage.as_mut_ptr()) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    // SAFETY: `wait4` succeeded, so it filled the structure.
    let peak_rss_bytes = unsafe { usage.assume_init() }.ru_maxrss as u64 * 1024;
    Ok((ExitStatus::from_raw(status), Usage { seconds, peak_rss_bytes }))
}
