//! Finds or builds the libraries under test.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::platform;

/// The release build of the shared library.
pub struct Library {
    pub shared: PathBuf,
    /// Every symbol that the shared library defines.
    pub exports: Vec<String>,
}

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("ctests is inside the repository")
}

/// Cargo's target directory: test binaries live in `TARGET/PROFILE/deps`.
fn target_directory() -> PathBuf {
    let test = env::current_exe().expect("the test binary has a path");
    test.ancestors().nth(3).expect("the test binary is in a target directory").to_owned()
}

/// Where compiled programs stay, so that a failure can be rerun by hand.
pub(crate) fn output_directory() -> PathBuf {
    let directory = target_directory().join("ctests").join(platform::target());
    fs::create_dir_all(&directory).expect("the target directory is writable");
    directory
}

/// An empty directory that is removed when dropped.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(output_directory()).expect("the target directory is writable")
}

/// Runs a build tool and returns its output; a failure fails the test.
pub(crate) fn run_tool(command: &mut Command) -> String {
    // The command's own `Debug` form would put the whole environment in the log.
    let line = format!("{:?} {:?}", command.get_program(), Vec::from_iter(command.get_args()));
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{line} failed:\n{errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The library under test, brought up to date on first use.
pub fn library() -> &'static Library {
    // A failure poisons it, so that a broken build is tried and printed once, not once per test.
    static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
        let directory = given_directory().unwrap_or_else(build);
        let shared = directory.join("libtidemalloc.so");
        assert!(
            shared.is_absolute() && shared.exists(),
            "{shared:?} is not an absolute path to a file"
        );
        // The loader looks for the SONAME, which cargo does not create.
        if let Err(error) = symlink("libtidemalloc.so", directory.join("libtidemalloc.so.0")) {
            assert_eq!(error.kind(), ErrorKind::AlreadyExists, "cannot link the SONAME: {error}");
        }
        let symbols = run_tool(Command::new("nm").args(["-Dj", "--defined-only"]).arg(&shared));
        let exports = symbols.lines().map(String::from).collect();
        Library { shared, exports }
    });
    &LIBRARY
}

/// The static library as it is installed, brought up to date on first use.
pub fn archive() -> &'static Path {
    static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
        given_directory().unwrap_or_else(build_for_install).join("libtidemalloc.a")
    });
    &ARCHIVE
}

fn given_directory() -> Option<PathBuf> {
    env::var_os("CTESTS_LIBRARY_DIR").map(PathBuf::from)
}

fn build_for_install() -> PathBuf {
    let directory = output_directory().join("lib");
    let mut script = Command::new(repository().join("scripts/build-libraries"));
    run_tool(script.arg(&directory).env("CARGO_TARGET_DIR", target_directory()));
    directory
}

fn build() -> PathBuf {
    assert_eq!(platform::target(), platform::HOST, "CTESTS_TARGET needs CTESTS_LIBRARY_DIR");
    run_tool(
        Command::new(env!("CARGO"))
            .current_dir(repository())
            .args(["build", "--release", "--package", "tidemalloc-ffi", "--target-dir"])
            .arg(target_directory()),
    );
    target_directory().join("release")
}
