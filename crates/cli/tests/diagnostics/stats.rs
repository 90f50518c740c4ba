use std::io::Read;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;

use serde_json::Value;
use tidemalloc_ctests::{Linkage, require, scratch};

use super::*;

const MIB: f64 = (1 << 20) as f64;

fn waiting() -> Waiting {
    Waiting::start(program("stats.c").build().run().arg("wait"))
}

/// Checks the JSON against what `stats.c` lays out, and returns the sum of its parts.
#[track_caller]
fn assert_layout(json: &str) -> f64 {
    let stats: Value = serde_json::from_str(json).unwrap();
    let part = |name: &str| stats["parts"][name].as_f64().unwrap() / MIB;
    for (name, least, most) in [
        ("live", 24.0, 26.5),
        ("holes", 47.5, 49.0),
        ("stacks", 4.0, 4.5),
        ("data", 8.0, 8.5),
        ("other", 12.0, 12.5),
        ("code", 0.1, 4.0),
        ("read_only", 0.01, 2.0),
        ("tables", 0.1, 2.0),
    ] {
        assert!((least..=most).contains(&part(name)), "{name} is {} MiB\n{json}", part(name));
    }
    assert!((55.5..56.0).contains(&(stats["allocated_bytes"].as_f64().unwrap() / MIB)), "{json}");
    let band = stats["sizes"].as_array().unwrap().iter().find(|band| band["up_to"] == 256).unwrap();
    // A static libc has a few blocks of its own.
    assert!((65536..65546).contains(&band["blocks"].as_u64().unwrap()), "{json}");
    assert!(stats["verdict"].as_str().unwrap().contains("holes between live blocks"), "{json}");
    let sum =
        stats["parts"].as_object().unwrap().values().map(|bytes| bytes.as_f64().unwrap()).sum();
    assert_eq!(stats["resident_bytes"].as_f64(), Some(sum));
    sum
}

#[test]
fn the_parts_are_right_and_add_up_to_the_resident_size() {
    for linkage in Linkage::ACTIVE {
        let process = Waiting::start(
            program("stats.c").linkage(linkage).flag("-s").build().run().arg("wait"),
        );
        let sum = assert_layout(
            &tidemalloc(&["stats", "--format", "JSON", &process.pid()]).succeeds().stdout,
        );
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        let resident = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
        assert!(
            (sum / 1024.0 / resident.parse::<f64>().unwrap() - 1.0).abs() < 0.02,
            "{sum} against {resident} KiB"
        );
    }
}

#[test]
fn text_and_prometheus_show_the_same_heap() {
    let process = waiting();
    let outcome = tidemalloc(&["stats", &process.pid()]).outcome();
    expect(
        &outcome,
        0,
        &["MiB resident", "live blocks", "up to 256 B", "16.0 MiB in 65536", "Verdict: "],
    );
    let metrics = tidemalloc(&["stats", "--format", "prometheus", &process.pid()]).outcome();
    expect(
        &metrics,
        0,
        &["# TYPE tidemalloc_part_bytes gauge", "tidemalloc_size_blocks{up_to=\"256\"} 65536\n"],
    );
}

#[test]
fn the_process_itself_gets_the_same_figures() {
    let outcome = under(&["run", "--stats"], &program("stats.c").build(), &["figures"]);
    expect(&outcome, 0, &["tidemalloc: at exit", "holes between them", "Verdict: "]);
    assert_layout(&outcome.stdout);
}

#[test]
fn addresses_are_located_in_every_mode() {
    for options in
        [&["run"][..], &["check"], &["check", "--guard-pages"], &["profile", "--interval", "16"]]
    {
        expect(&under(options, &program("stats.c").build(), &["locate"]), 0, &[]);
    }
}

#[test]
fn watching_lasts_until_the_process_ends() {
    let process = waiting();
    let mut command =
        tidemalloc(&["stats", "--every", "10ms", "--format", "json", &process.pid()]).command();
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    lines.by_ref().take(3).for_each(|line| _ = assert_layout(&line.unwrap()));
    drop(process);
    lines.for_each(|line| _ = assert_layout(&line.unwrap()));
    let mut complaint = String::new();
    watcher.stderr.take().unwrap().read_to_string(&mut complaint).unwrap();
    assert!(watcher.wait().unwrap().success() && complaint.ends_with("has ended\n"), "{complaint}");
}

#[test]
fn a_target_that_cannot_be_read_gets_one_line() {
    let refusal =
        |pid: &str, message| expect_refusal(&tidemalloc(&["stats", pid]).outcome(), message);
    refusal("2000000000", "there is no process 2000000000");
    let mut foreign = Waiting::start(Run::new("sh").args(["-c", "echo ready; read -r line"]));
    refusal(&foreign.pid(), "does not use tidemalloc");
    // Until it is waited for, it remains as a zombie.
    foreign.0.kill().unwrap();
    while !fs::read_to_string(format!("/proc/{}/stat", foreign.pid())).unwrap().contains(") Z ") {
        std::thread::yield_now();
    }
    refusal(&foreign.pid(), "has exited");
}

#[test]
fn another_version_is_refused() {
    let directory = scratch();
    let (copy, bytes) =
        (directory.path().join("libtidemalloc.so"), fs::read(&library().shared).unwrap());
    let anchor =
        bytes.windows(16).position(|window| window == tidemalloc::debug::ANCHOR.magic).unwrap();
    fs::write(&copy, bytes).unwrap();
    fs::File::options()
        .write(true)
        .open(&copy)
        .unwrap()
        .write_all_at(b"9.9.9-x\0", anchor as u64 + 24)
        .unwrap();
    let process = Waiting::start(
        Run::new("sh").args(["-c", "echo ready; read -r line"]).env("LD_PRELOAD", &copy),
    );
    expect_refusal(&tidemalloc(&["stats", &process.pid()]).outcome(), "version 9.9.9-x");
}

#[test]
fn another_users_process_is_refused_with_advice() {
    require!(Root);
    const NOBODY: u32 = 65534;
    let process = waiting();
    // The build directory may be closed to that user, but an inherited descriptor is not.
    let executable = fs::File::open(env!("CARGO_BIN_EXE_tidemalloc")).unwrap();
    let mut command = std::process::Command::new("/proc/self/fd/0");
    let output =
        command.args(["stats", &process.pid()]).stdin(executable).uid(NOBODY).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains("no permission to read process") && message.contains("SYS_PTRACE"),
        "{message}"
    );
    assert_eq!((output.status.code(), message.lines().count()), (Some(2), 1));
}
