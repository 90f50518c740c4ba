//! Builds the shared library for embedding, so that `cargo install` gives a complete command.
//!
//! Debug builds skip this slow step and use the library in the target directory.

use std::env;
use std::path::Path;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(embedded_library)");
    if env::var_os("CARGO_FEATURE_EMBEDDED_LIBRARY").is_none() || variable("PROFILE") != "release" {
        return;
    }

    let (target, output) = (variable("TARGET"), variable("OUT_DIR"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--package", "tidemalloc-ffi"])
        .args(["--target", &target, "--target-dir", &output])
        // The outer build holds the lock on its own build directory.
        .env("CARGO_BUILD_BUILD_DIR", &output)
        .env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status()
        .expect("cannot run cargo");
    assert!(status.success(), "building libtidemalloc.so failed");

    let library = Path::new(&output).join(target).join("release/libtidemalloc.so");
    println!("cargo::rustc-cfg=embedded_library");
    println!("cargo::rustc-env=EMBEDDED_LIBRARY={}", library.display());
    for source in ["../ffi", "../../src", "../../Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
}
