//! How a workload is described.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// A program from the system, run in `programs/` with the allocator preloaded.
    Installed,
    /// Built from `workloads/`, and run with the allocator preloaded.
    Preloaded,
    /// Like `Preloaded`, and it may call what the headers in `include/` declare.
    OurInterface,
    /// Linked with `-static` against each allocator's archive.
    Static,
    /// A static program that passes the preloaded allocator on to the ones that it starts.
    Launcher,
}

/// A tool that counts events in a run, which leaves its time and RSS meaningless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    None,
    /// Callgrind counts the instructions inside functions named `counted_*`.
    Instructions,
    /// strace counts system calls between two of `getppid`, and we count our locks and shared writes.
    Contention,
}

#[derive(Clone, Debug, Hash)]
pub struct Workload {
    pub name: String,
    /// The program or its source file, then the arguments.
    pub words: Vec<String>,
    /// Stands in for `words` in the warm-up.
    pub warm_up_words: Option<Vec<String>>,
    pub environment: Vec<(String, String)>,
    pub linkage: Linkage,
    pub probe: Probe,
    pub ours_only: bool,
    pub once: bool,
    pub always_repeated: bool,
    pub against: Option<String>,
}

/// A C or C++ file in `workloads/` with its arguments, such as `phases.c 24 2`.
pub fn built(name: &str, command: &str) -> Workload {
    Workload {
        name: name.into(),
        words: command.split_whitespace().map(Into::into).collect(),
        warm_up_words: None,
        environment: Vec::new(),
        linkage: Linkage::Preloaded,
        probe: Probe::None,
        ours_only: false,
        once: false,
        always_repeated: false,
        against: None,
    }
}

/// A program from the system with its arguments, which may name files in `programs/`.
pub fn installed(name: &str, command: &str) -> Workload {
    built(name, command).linkage(Linkage::Installed)
}

/// A path in `bench/`.
pub fn bench_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Workload {
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn linkage(self, linkage: Linkage) -> Self {
        Self { linkage, ours_only: self.ours_only || linkage == Linkage::OurInterface, ..self }
    }

    pub fn probe(self, probe: Probe) -> Self {
        Self { probe, ..self }
    }

    /// Saves time by warming up with the arguments of a smaller run of the same program.
    pub fn warmed_up_by(self, smaller: &Self) -> Self {
        Self { warm_up_words: Some(smaller.words.clone()), ..self }
    }

    /// Leaves the peers out.
    pub fn ours_only(self) -> Self {
        Self { ours_only: true, ..self }
    }

    /// Runs it a single time, without a warm-up, for figures that do not depend on speed.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// Repeats even the slow peers, because total time is not what this workload measures.
    pub fn always_repeated(self) -> Self {
        Self { always_repeated: true, ..self }
    }

    /// Gives its ratios against the best allocator on another workload, instead of the best peer.
    pub fn against(self, workload: &str) -> Self {
        Self { against: Some(workload.into()), ..self }
    }

    pub fn group(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    pub fn source(&self) -> Option<PathBuf> {
        (self.linkage != Linkage::Installed).then(|| bench_path("workloads").join(&self.words[0]))
    }
}
