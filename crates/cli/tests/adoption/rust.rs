//! The routes that go through cargo and a git URL.

use std::path::PathBuf;
use std::{env, fs, process};

use tidemalloc_ctests::{Run, library};

use crate::support::{Place, ends, prints};

/// A git repository of the working tree. Dropping it deletes it, and cargo's copies of it.
struct Checkout<'place> {
    place: &'place Place,
    name: String,
    url: String,
}

impl<'place> Checkout<'place> {
    fn new(place: &'place Place, purpose: &str) -> Self {
        let name = format!("tidemalloc-{purpose}-{}", process::id());
        Self { place, url: place.snapshot(&name), name }
    }

    /// Cargo, with a target directory that keeps dependencies from one run to the next.
    fn cargo(&self, purpose: &str) -> Run {
        let target = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(purpose);
        self.place.slow(env!("CARGO")).env("CARGO_TARGET_DIR", target)
    }
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        let delete = r#"rm -rf "$1" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$1"-*"#;
        self.place.shell(delete).arg(&self.name).outcome();
    }
}

#[test]
fn cargo_install_gives_a_command_that_needs_no_checkout() {
    let place = Place::new();
    let checkout = Checkout::new(&place, "install");
    let install = ["install", "--locked", "--git", &checkout.url, "--root", "root"];
    // This profile embeds the same library as the default, and builds the command much sooner.
    checkout.cargo("install").args(install).args(["--profile", "tool"]).succeeds();
    drop(checkout);

    place.compile_silent("silent", &[]);
    let run = place.local("root/bin/tidemalloc").arg("run");
    prints(run.clone().arg("./silent"), "active");
    ends(run.clone().args(["cat", "/proc/self/maps"]), 0, &["cache/tidemalloc/"]);
    place.shell("for file in cache/tidemalloc/*/*; do echo damaged >$file; done").succeeds();
    prints(run.arg("./silent"), "active");
}

#[test]
fn the_global_allocator_shares_a_process() {
    let place = Place::new();
    let checkout = Checkout::new(&place, "dependency");
    place.copy("examples/global_allocator.rs", "example.rs");
    let manifest = format!(
        r#"package = {{ name = "user", edition = "2024" }}
        bin = [{{ name = "example", path = "example.rs" }}, {{ name = "sharing", path = "programs/sharing.rs" }}]
        dependencies = {{ tidemalloc = {{ git = "{}" }} }}"#,
        checkout.url
    );
    fs::write(place.path("Cargo.toml"), manifest).unwrap();
    for profile in ["dev", "release"] {
        let install = ["install", "--force", "--path", ".", "--root", ".", "--profile", profile];
        checkout.cargo("dependency").args(install).succeeds();
        for preload in ["".as_ref(), library().shared.as_os_str()] {
            let run = |name| place.local(name).env("LD_PRELOAD", preload);
            prints(run("bin/example"), "400000 strings");
            prints(run("bin/sharing"), "intact");
            run("bin/sharing").arg("free-twice").aborts_with("tidemalloc: free(");
        }
    }
}
