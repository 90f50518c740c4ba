//! tidemalloc: a malloc replacement for 64-bit Linux.
//!
//! Rust programs use it through [`TideMalloc`]. The other public items serve the C library and the
//! command-line tool, and may change in any release.
//!
//! Each module uses only those listed after it: `arenas`; `api`; `debug`; `accounts`; `heap`;
//! `small`, `medium` and `large`; `pages`; `options`; `collections`; `sys`. `docs/design.md` has
//! the glossary and the reasons.

#![cfg_attr(not(test), no_std)]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("tidemalloc supports Linux on x86_64 and aarch64");

extern crate alloc;

#[doc(hidden)]
pub mod accounts;
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod arenas;
mod collections;
#[doc(hidden)]
pub mod debug;
#[doc(hidden)]
pub mod heap;
mod large;
mod medium;
#[doc(hidden)]
pub mod options;
mod pages;
mod small;
#[doc(hidden)]
pub mod sys;
#[cfg(test)]
mod tests;
mod tuning;

pub use api::global::TideMalloc;
