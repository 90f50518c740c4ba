//! `stats`, `profile`, `leaks`, `check` and `report`, on optimised programs without frame pointers.

mod allocators;
mod check;
mod leaks;
mod profile;
mod real_programs;
mod stats;

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use tidemalloc_ctests::{Executable, Outcome, Program, Run, library, repository};

fn program(source: &str) -> Program {
    Program::new(format!("debug/{source}")).flag("-O2").flag("-g").flag("-fomit-frame-pointer")
}

fn tidemalloc(arguments: &[&str]) -> Run {
    Run::new(env!("CARGO_BIN_EXE_tidemalloc"))
        .env("TIDE_LIBRARY", &library().shared)
        .args(arguments)
}

/// `tidemalloc OPTIONS -- EXECUTABLE ARGUMENTS`.
fn under(options: &[&str], executable: &Executable, arguments: &[&str]) -> Outcome {
    tidemalloc(options).arg("--").arg(&executable.path).args(arguments).outcome()
}

/// `FILE:LINE` of the line that the comment `@name` marks.
fn marked(source: &str, name: &str) -> String {
    let text = fs::read_to_string(repository().join("ctests/debug").join(source)).unwrap();
    let index = text.lines().position(|line| line.ends_with(&format!("// @{name}"))).unwrap();
    format!("{source}:{}\n", index + 1)
}

/// Asserts the exit code, and that the output holds `pieces` in this order.
#[track_caller]
fn expect(outcome: &Outcome, code: i32, pieces: &[&str]) {
    assert_eq!(outcome.status.code(), Some(code), "{outcome}");
    let all = format!("{}{}", outcome.stdout, outcome.stderr);
    pieces.iter().fold(all.as_str(), |rest, piece| match rest.split_once(piece) {
        Some((_, rest)) => rest,
        None => panic!("expected {piece:?} of {pieces:?}\n{outcome}"),
    });
}

/// Asserts an error of one line that holds `piece`.
#[track_caller]
fn expect_refusal(outcome: &Outcome, piece: &str) {
    expect(outcome, 2, &["tidemalloc: ", piece]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

fn text(path: &(impl AsRef<OsStr> + ?Sized)) -> &str {
    path.as_ref().to_str().unwrap()
}

/// A program that has printed its first line and waits for input. Dropping it ends it.
struct Waiting(Child);

impl Waiting {
    fn start(run: Run) -> Self {
        let mut child = run.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Self(child)
    }

    fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
