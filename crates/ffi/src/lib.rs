//! The exported symbols of `libtidemalloc.so` and `libtidemalloc.a`.
//!
//! They are a crate of their own so that Rust programs and test binaries that use the allocator
//! do not replace the process's `malloc`.

#![no_std]

// `cargo test` forces unwinding, which needs std's runtime.
#[cfg(panic = "unwind")]
extern crate std;

mod arenas;
mod control;
mod diagnostics;
mod note;
#[cfg(feature = "replace")]
mod replace;
#[cfg(all(panic = "abort", not(test)))]
mod runtime;

// Without this the library would record no dependency on libc.
#[link(name = "c")]
// Before glibc 2.34, these were libraries of their own.
#[cfg_attr(target_env = "gnu", link(name = "pthread"), link(name = "dl"))]
unsafe extern "C" {}
