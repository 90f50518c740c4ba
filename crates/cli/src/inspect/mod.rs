//! Which allocator serves a program or a process, found without running any of its code.
//!
//! The loader binds `malloc` to the first module in load order that exports it. [`Program`] and
//! [`process`] each produce that order as an [`Image`], and [`diagnose`] judges it.

mod diagnosis;
mod module;
pub mod process;
mod program;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use diagnosis::{Obstacle, diagnose};
pub use module::Module;
pub use program::Program;

/// The modules of a process, and the circumstances that decide what it preloads.
pub struct Image {
    /// In load order, the executable first.
    pub modules: Vec<Module>,
    /// The entries of `LD_PRELOAD`.
    pub preloads: Vec<Preload>,
    /// The kernel raises its privileges, so the loader ignores paths in `LD_PRELOAD`.
    pub privileged: bool,
}

/// One entry of `LD_PRELOAD`.
pub struct Preload {
    pub name: PathBuf,
    pub exists: bool,
}

/// Splits a value of `LD_PRELOAD` as the loader does.
fn preload_entries(list: &OsStr) -> impl Iterator<Item = &Path> {
    let entries = list.as_bytes().split(|byte| b" :".contains(byte));
    entries.filter(|entry| !entry.is_empty()).map(|entry| OsStr::from_bytes(entry).as_ref())
}
