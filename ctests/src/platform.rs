//! The platform under test, and what a test may need from it.

use std::io::Write;
use std::{env, io, thread};

pub(crate) const HOST: &str = env!("HOST_TRIPLE");

pub(crate) fn target() -> String {
    env::var("CTESTS_TARGET").unwrap_or_else(|_| HOST.to_owned())
}

/// The emulator's command line; empty when programs run natively.
pub(crate) fn runner() -> Vec<String> {
    env::var("CTESTS_RUNNER").unwrap_or_default().split_whitespace().map(String::from).collect()
}

/// Something that not every platform offers.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The real kernel: resident sizes, resource limits, seccomp, `exec`.
    Native,
    /// glibc's extensions and loader.
    Glibc,
    /// A C++ compiler and runtime for the target.
    Cxx,
    /// The library suits the host's own programs and compilers.
    Host,
    /// A break that grows: musl refuses `sbrk`, and qemu stops it early.
    Break,
    /// The right to give a file to another user or group.
    Root,
}

impl Need {
    /// Why this platform cannot meet the need, if it cannot.
    pub fn unmet(self) -> Option<&'static str> {
        let (emulated, musl) = (!runner().is_empty(), target().contains("musl"));
        match self {
            Self::Native if emulated => Some("an emulator hides the kernel's figures and limits"),
            Self::Glibc if musl => Some("it tests behaviour that only glibc has"),
            Self::Cxx if musl && env::var_os("CTESTS_CXX").is_none() => {
                Some("CTESTS_CXX names no C++ compiler for musl")
            }
            Self::Host if target() != HOST => Some("the host's programs cannot load this library"),
            Self::Break if emulated || musl => Some("the break does not grow freely here"),
            // SAFETY: `geteuid` has no preconditions.
            Self::Root if unsafe { libc::geteuid() } != 0 => Some("it must run as root"),
            _ => None,
        }
    }
}

/// Says that the running test does not apply, bypassing the test runner's capture of output.
pub fn report_skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).expect("stderr is writable");
}

/// Leaves the test, printing the reason, unless the platform meets every named [`Need`].
#[macro_export]
macro_rules! require {
    ($($need:ident),*) => {
        $(if let Some(reason) = $crate::Need::$need.unmet() {
            return $crate::report_skip(reason);
        })*
    };
}
