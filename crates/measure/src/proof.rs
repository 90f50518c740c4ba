//! Proof of which allocator served a run, from the dynamic loader's log of its symbol bindings.
//!
//! The log comes from the measured processes themselves, so it also exposes a program that brings
//! its own allocator, or a library that loads but exports no `malloc`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Where `malloc` should come from.
#[derive(Clone, Debug)]
pub enum Provider {
    /// The C library.
    Glibc,
    /// The library at this path, spelt as in `LD_PRELOAD`.
    Library(PathBuf),
    /// The program is static, and whoever linked it has checked.
    Linked,
}

impl Provider {
    fn is(&self, object: &str) -> bool {
        match self {
            Self::Glibc => Path::new(object).ends_with("libc.so.6"),
            Self::Library(path) => path.to_string_lossy() == object,
            Self::Linked => false,
        }
    }
}

/// The logs of a command and its descendants, one for each process.
pub struct LoaderLog(TempDir);

impl LoaderLog {
    pub fn request(command: &mut Command) -> io::Result<Self> {
        let directory = tempfile::tempdir()?;
        command.env("LD_DEBUG", "bindings").env("LD_DEBUG_OUTPUT", directory.path().join("log"));
        Ok(Self(directory))
    }

    /// Why `provider` did not serve every logged process, if it did not.
    pub fn objection(&self, provider: &Provider) -> io::Result<Option<String>> {
        let mut bindings = BTreeSet::new();
        for entry in fs::read_dir(self.0.path())? {
            for line in BufReader::new(File::open(entry?.path())?).split(b'\n') {
                bindings.extend(malloc_bindings(&String::from_utf8_lossy(&line?)));
            }
        }
        Ok(objection(&bindings, provider))
    }
}

/// Each object that asked for `malloc`, and the one that it was given. The loader ends a line with
/// a write of its own, so threads' messages can share one.
fn malloc_bindings(line: &str) -> impl Iterator<Item = (String, String)> {
    line.split("binding file ").filter_map(|message| {
        let (objects, _) = message.split_once("]: normal symbol `malloc'")?;
        let (user, definer) = objects.split_once("] to ")?;
        let name = |with_namespace: &str| Some(with_namespace.rsplit_once(" [")?.0.to_owned());
        Some((name(user)?, name(definer)?))
    })
}

fn objection(bindings: &BTreeSet<(String, String)>, provider: &Provider) -> Option<String> {
    if bindings.is_empty() {
        return (!matches!(provider, Provider::Linked))
            .then(|| "glibc's loader bound no malloc: is the program static, or set-id?".into());
    }
    // A position-dependent program that takes `malloc`'s address seems to define it, but only
    // passes calls on. And an allocator may look up the next `malloc` for its own purposes.
    let passes_on =
        |object: &str| bindings.iter().any(|(user, to)| user == object && provider.is(to));
    let rivals: BTreeSet<&str> = bindings
        .iter()
        .filter(|(user, definer)| {
            !provider.is(user) && !provider.is(definer) && !passes_on(definer)
        })
        .map(|(_, definer)| definer.as_str())
        .collect();
    (!rivals.is_empty())
        .then(|| format!("malloc came from {}", Vec::from_iter(rivals).join(" and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(pairs: &[(&str, &str)]) -> Option<String> {
        let line = |(user, definer): &(&str, &str)| {
            format!(
                "  7:\tbinding file {user} [0] to {definer} [0]: normal symbol `malloc' [GLIBC_2.2.5]"
            )
        };
        let other_thread = "  7:\tbinding file a [0] to b [0]: normal symbol `mmap'".to_owned();
        let log = other_thread + &String::from_iter(pairs.iter().map(line));
        let bindings = malloc_bindings(&log).collect();
        objection(&bindings, &Provider::Library("/peer.so".into()))
    }

    #[test]
    fn a_program_that_passes_calls_on_is_served() {
        assert_eq!(
            judge(&[("/libc.so.6", "python"), ("python", "python"), ("python", "/peer.so")]),
            None
        );
    }

    #[test]
    fn a_child_with_its_own_allocator_is_named() {
        let pairs = [("sh", "/peer.so"), ("/libc.so.6", "my server"), ("/peer.so", "my server")];
        assert_eq!(judge(&pairs).unwrap(), "malloc came from my server");
    }

    #[test]
    fn an_empty_log_proves_nothing() {
        assert!(judge(&[]).unwrap().contains("static"));
    }
}
