//! `tidemalloc compare`, on stand-in allocators whose costs are known.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Passes `malloc` on to glibc, and first makes `BALLAST` bytes resident.
const STAND_IN: &str = "
    #include <string.h>
    void *__libc_malloc(size_t);
    void *malloc(size_t size) { return __libc_malloc(size); }
    char ballast[BALLAST];
    __attribute__((constructor)) static void start(void) { memset(ballast, 1, BALLAST); }";

struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        scene.build("light.so", STAND_IN, "-shared -fPIC -DBALLAST=1");
        scene
    }

    fn build(&self, name: &str, source: &str, flags: &str) {
        fs::write(self.0.path().join("source.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["source.c", "-o", name]).args(flags.split(' ')).current_dir(&self.0);
        assert!(compiler.status().unwrap().success());
    }

    fn compare(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidemalloc"));
        command.args(["compare", "--library", "light.so"]).args(arguments);
        command.env("LD_LIBRARY_PATH", self.0.path()).current_dir(&self.0).output().unwrap()
    }
}

fn entry(output: &Output, name: &str) -> Value {
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    report["allocators"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["name"] == name)
        .unwrap()
        .clone()
}

#[test]
fn an_installed_peer_takes_part_and_its_cost_shows() {
    let scene = Scene::new();
    scene.build("libsnmallocshim.so", STAND_IN, "-shared -fPIC -DBALLAST=20971520");
    let output = scene.compare(&["--json", "--runs", "5", "--", "ls"]);
    assert!(output.status.success(), "{output:?}");
    let peak = &entry(&output, "snmalloc")["peak_rss_bytes"];
    assert!((20e6..30e6).contains(&peak["median"].as_f64().unwrap()), "{peak}");
    assert_eq!(peak["against_glibc"]["verdict"], "higher");
    assert_eq!(entry(&output, "tidemalloc")["seconds"]["runs"].as_array().unwrap().len(), 5);
}

#[test]
fn a_named_peer_without_malloc_gets_no_figures() {
    let scene = Scene::new();
    scene.build("empty.so", "int unrelated;", "-shared -fPIC");
    let output =
        scene.compare(&["--json", "-n1", "--no-installed-peers", "--peer", "idle=empty.so", "ls"]);
    assert_eq!(output.status.code(), Some(1));
    let idle = entry(&output, "idle");
    assert!(idle["error"].as_str().unwrap().starts_with("not active: malloc came from"), "{idle}");
    assert_eq!(idle["seconds"], json!(null));
}

#[test]
fn the_table_admits_too_few_runs() {
    let output = Scene::new().compare(&["-n2", "--no-installed-peers", "ls"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.lines().any(|line| line.starts_with("| tidemalloc") && line.contains("(unsure)")),
        "{text}"
    );
}

#[test]
fn each_obstacle_is_named() {
    let scene = Scene::new();
    scene.build("standalone", "int main(void) { return 0; }", "-static");
    for (arguments, code, message) in [
        (&["./standalone"][..], 1, "static"),
        (&["./standalone"], 1, "will not run on tidemalloc"),
        (&["sh", "-c", "echo no such table >&2; exit 3"], 1, "(exit status: 3): \"no such table\""),
        (&["./absent"], 127, "cannot run"),
        (&["--peer", "absent.so", "ls"], 2, "bad --peer \"absent.so\""),
        (&["--peer", "glibc=light.so", "ls"], 2, "a name of its own"),
        (&["--runs", "0", "ls"], 2, "--runs"),
    ] {
        let output = scene.compare(arguments);
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
        assert!(output.stdout.is_empty(), "{output:?}");
    }
}
