//! The allocators in a run, and getting them built.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::workload::bench_path;

pub const OURS: &str = "tidemalloc";
pub const GLIBC: &str = "glibc";
pub const PEERS: [&str; 5] = [GLIBC, "mimalloc", "snmalloc", "jemalloc", "tcmalloc"];

#[derive(Clone, Debug)]
pub struct Allocator {
    pub name: String,
    pub version: String,
    /// The shared library, with the archive beside it. glibc has neither.
    pub library: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Allocator {
    pub fn is_peer(&self) -> bool {
        PEERS.contains(&self.name.as_str())
    }

    pub fn archive(&self) -> Option<PathBuf> {
        self.library.as_ref().map(|library| library.with_extension("a"))
    }

    pub fn peer(name: &str, directory: &Path) -> Result<Self> {
        let (version, library) = if name == GLIBC {
            (
                output_of(Command::new("getconf").arg("GNU_LIBC_VERSION"))?.replace("glibc ", ""),
                None,
            )
        } else {
            let library = directory.join(name).with_extension("so");
            (fs::read_to_string(library.with_extension("version"))?, Some(library))
        };
        Ok(Self {
            name: name.into(),
            version: version.trim().into(),
            library,
            environment: Vec::new(),
        })
    }

    /// The checkout's own release build, or its build with the given cargo feature.
    pub fn ours(feature: Option<&str>) -> Result<Self> {
        let target =
            bench_path("..").canonicalize()?.join("target").join(feature.unwrap_or_default());
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--quiet", "--release", "--package", "tidemalloc-ffi"])
            .current_dir(bench_path(".."));
        output_of(
            cargo.args(["--features", feature.unwrap_or_default(), "--target-dir"]).arg(&target),
        )?;
        let library = Some(target.join("release/libtidemalloc.so"));
        Ok(Self {
            name: OURS.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            library,
            environment: Vec::new(),
        })
    }

    /// Another build of ours, from `NAME=LIBRARY[,VARIABLE=VALUE]...`.
    pub fn parse_extra(text: &str) -> Result<Self> {
        let pair = |part: &str| match part.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
            _ => bail!("expected NAME=LIBRARY[,VARIABLE=VALUE]..."),
        };
        let mut environment = text.split(',').map(pair).collect::<Result<Vec<_>>>()?;
        let (name, path) = environment.remove(0);
        ensure!(name != OURS && !PEERS.contains(&name.as_str()), "the name {name} is taken");
        let library =
            fs::canonicalize(&path).or_else(|error| bail!("cannot use {path:?}: {error}"))?;
        Ok(Self { name, version: String::new(), library: Some(library), environment })
    }
}

/// Builds or fetches the peers that `directory` lacks.
pub fn set_up_peers(directory: &Path) -> Result<()> {
    let status = Command::new(bench_path("set-up-peers")).arg(directory).status()?;
    ensure!(status.success(), "cannot set up the peers");
    Ok(())
}

/// All that a command printed, if it succeeded.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{command:?} failed:\n{}", text.trim_end());
    Ok(text)
}
