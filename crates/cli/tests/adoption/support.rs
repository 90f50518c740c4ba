//! A place outside the checkout, and the steps that several routes share.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use tidemalloc_ctests::{Outcome, Run, library, repository};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A temporary directory, with a copy of the test programs' sources.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        fs::set_permissions(place.0.path(), fs::Permissions::from_mode(0o755)).unwrap();
        place.copy("crates/cli/tests/adoption/programs", "programs");
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies a file or directory of the repository here.
    pub fn copy(&self, source: &str, name: &str) {
        self.run("cp").arg("-r").arg(repository().join(source)).arg(name).succeeds();
    }

    /// Writes an executable file.
    pub fn script(&self, name: &str, text: &str) {
        // Through a child: a descriptor of ours could leak into another test's fork and make the
        // file busy.
        self.shell(r#"printf %s "$2" >"$1" && chmod +x "$1""#).args([name, text]).succeeds();
    }

    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        Run::new(program).current_dir(self.path("")).env("XDG_CACHE_HOME", self.path("cache"))
    }

    /// Runs a program that is in this directory.
    pub fn local(&self, name: &str) -> Run {
        self.run(self.path(name))
    }

    pub fn shell(&self, line: &str) -> Run {
        self.run("bash").args(["-euo", "pipefail", "-c", line, "bash"])
    }

    /// Runs a step that may have to compile all of tidemalloc first.
    pub fn slow(&self, program: impl AsRef<OsStr>) -> Run {
        self.run(program).timeout(Duration::from_secs(1200))
    }

    /// The checkout's own command and library, for tests that are not about installing.
    pub fn tidemalloc(&self, line: &[&str]) -> Run {
        self.run(env!("CARGO_BIN_EXE_tidemalloc")).env("TIDE_LIBRARY", &library().shared).args(line)
    }

    /// Compiles `programs/silent.c`.
    pub fn compile_silent(&self, name: &str, flags: &[&str]) {
        self.run("cc").args(["programs/silent.c", "-o", name]).args(flags).succeeds();
    }

    /// Installs tidemalloc, then moves it to a path with spaces, which it returns.
    pub fn install(&self) -> PathBuf {
        self.slow(repository().join("scripts/install")).arg("first home").succeeds();
        fs::rename(self.path("first home"), self.path("moved tree")).unwrap();
        self.path("moved tree")
    }

    /// Commits the working tree to a new repository here, and returns its URL.
    pub fn snapshot(&self, name: &str) -> String {
        let commit = r#"mkdir "$2" && cd "$2"
            tar -c -C "$1" --exclude=target --exclude=.git . | tar -x --no-same-owner
            git init -q -b main && git add --force .
            git -c user.name=test -c user.email= -c commit.gpgsign=false commit -q -m snapshot"#;
        self.shell(commit).arg(repository()).arg(name).succeeds();
        format!("file://{}", self.path(name).display())
    }
}

/// Asserts that the program succeeds, prints the line `expected` and complains of nothing.
#[track_caller]
pub fn prints(run: Run, expected: &str) {
    let outcome = run.succeeds();
    assert!(outcome.stdout.trim_end() == expected && outcome.stderr.is_empty(), "{outcome}");
}

/// Asserts the exit code, and that the output has every phrase.
#[track_caller]
pub fn ends(run: Run, code: i32, phrases: &[&str]) -> Outcome {
    let outcome = run.outcome();
    let text = format!("{}{}", outcome.stdout, outcome.stderr);
    let as_expected = phrases.iter().all(|phrase| text.contains(phrase));
    assert!(
        as_expected && outcome.status.code() == Some(code),
        "wanted {code}, {phrases:?}\n{outcome}"
    );
    outcome
}

/// Asserts that the command fails with one line.
#[track_caller]
pub fn refuses(run: Run, code: i32, phrase: &str) {
    let outcome = ends(run, code, &["tidemalloc: ", phrase]);
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{outcome}");
}

pub fn text(path: &Path) -> &str {
    path.to_str().expect("the temporary directory's name is UTF-8")
}

/// A program that has printed its first line, and lives until this is dropped.
pub struct Running {
    pub child: Child,
    pub first_line: String,
}

impl Running {
    pub fn start(run: Run) -> Self {
        let mut command = run.command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { first_line: lines.next().expect("the program prints a line").unwrap(), child }
    }

    pub fn id(&self) -> String {
        self.child.id().to_string()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
