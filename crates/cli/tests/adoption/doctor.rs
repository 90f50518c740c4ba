//! `tidemalloc doctor`, checked against what each program says of itself.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};

use tidemalloc_ctests::{Run, archive, library, require};

use crate::support::{Place, Running, VERSION, ends, refuses, text};

const NOBODY: u32 = 65534;

/// Examines `name` as a program and as a process, with `LD_PRELOAD` set to `preload`.
#[track_caller]
fn examine(place: &Place, name: &str, preload: &str, phrases: &[&str]) {
    let running = Running::start(place.local(name).arg("wait").env("LD_PRELOAD", preload));
    let code = i32::from(running.first_line != "active");
    ends(place.tidemalloc(&["doctor", name]).env("LD_PRELOAD", preload), code, phrases);
    ends(place.tidemalloc(&["doctor", &running.id()]), code, phrases);
}

#[test]
fn names_the_allocator_of_a_dynamic_program() {
    let place = Place::new();
    let ours = text(&library().shared);
    place.compile_silent("plain", &[]);
    examine(&place, "./plain", "", &["glibc", "neither linked", "tidemalloc run"]);
    examine(&place, "./plain", ours, &[&format!("tidemalloc {VERSION}"), "is active"]);
    examine(&place, "./plain", "libjemalloc.so.2", &["jemalloc", "not active"]);
    examine(&place, "./plain", &format!("libjemalloc.so.2 {ours}"), &["is loaded before"]);
    examine(&place, "./plain", &format!("{ours}:libjemalloc.so.2"), &["is active"]);
    place.run("musl-gcc").args(["programs/silent.c", "-o", "musl"]).succeeds();
    examine(&place, "./musl", "", &["Allocator:  musl"]);
}

#[test]
fn explains_a_wrong_path() {
    let place = Place::new();
    place.compile_silent("plain", &[]);
    examine(&place, "./plain", "/missing/libtidemalloc.so", &["/missing/", "does not exist"]);
    examine(&place, "./plain", "/usr/lib/libtidmalloc.so", &["does not exist"]);
    fs::write(place.path("libtidemalloc.so"), "damaged").unwrap();
    examine(&place, "./plain", "./libtidemalloc.so", &["refused"]);
}

#[test]
fn explains_what_is_built_into_the_program() {
    let place = Place::new();
    let (ours, archive) = (text(&library().shared), text(archive()));
    for (flags, phrase) in [
        (&["-static"][..], "statically linked"),
        (&["-static-pie", "-s"], "statically linked"),
        (&["programs/own-malloc.c", "-fno-builtin", "-s"], "its own allocator"),
        (&["-s", "-Wl,-u,malloc,--gc-sections", archive], "is active"),
        (&["-s", "-static", "-Wl,-u,malloc,--gc-sections", archive], "is active"),
    ] {
        place.compile_silent("program", flags);
        examine(&place, "./program", ours, &[phrase]);
    }
    place.compile_silent("asan", &["-fsanitize=address"]);
    examine(&place, "./asan", "", &["AddressSanitizer"]);

    place.compile_silent("hidden", &["-Wl,-u,malloc,--exclude-libs,ALL", archive]);
    ends(place.tidemalloc(&["doctor", "./hidden"]), 1, &["hides malloc"]);
    place.compile_silent("mixed", &["-fsanitize=address", "-Wl,-u,tide_is_active", archive]);
    ends(place.tidemalloc(&["doctor", "./mixed"]), 1, &["libtidemalloc-api.a"]);
}

#[test]
fn explains_a_set_id_program() {
    require!(Root);
    let place = Place::new();
    place.compile_silent("set-id", &[]);
    chown(place.path("set-id"), None, Some(NOBODY)).unwrap();
    fs::set_permissions(place.path("set-id"), fs::Permissions::from_mode(0o2755)).unwrap();
    let preloaded = place.local("set-id").preloaded().succeeds();
    if preloaded.stdout == "active\n" {
        tidemalloc_ctests::report_skip("nosuid or no_new_privs disables set-id bits here");
        return examine(&place, "./set-id", text(&library().shared), &["is active"]);
    }
    examine(&place, "./set-id", text(&library().shared), &["set-id", "tidemalloc::static"]);
    ends(place.tidemalloc(&["run", "./set-id"]), 0, &["warning", "set-id", "absent"]);
}

#[test]
fn notes_a_set_id_bit_that_does_not_affect_us() {
    let place = Place::new();
    place.compile_silent("ours", &[]);
    fs::set_permissions(place.path("ours"), fs::Permissions::from_mode(0o4700)).unwrap();
    ends(place.tidemalloc(&["doctor", "./ours"]).preloaded(), 0, &["set-id", "other users"]);
}

#[test]
fn sees_through_a_changed_process() {
    let place = Place::new();
    let examine = |run: Run, code, phrase| {
        let running = Running::start(run);
        ends(place.tidemalloc(&["doctor", &running.id()]), code, &[phrase]);
    };
    // A new title overwrites the environment, as in Redis and nginx.
    let retitle = r#"$0 = "x" x 100000; $| = 1; print "ready\n"; <STDIN>"#;
    examine(place.run("perl").args(["-e", retitle]).preloaded(), 0, "is active");

    let load = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(flush=True); input()";
    examine(place.run("python3").args(["-c", load]).arg(&library().shared), 1, "dlopen");

    let copy = place.path("libtidemalloc.so.0");
    fs::copy(&library().shared, &copy).unwrap();
    let upgrade = place.shell("rm libtidemalloc.so.0; echo; read").env("LD_PRELOAD", copy);
    examine(upgrade, 0, "is active");

    place.compile_silent("plain", &[]);
    examine(place.run("valgrind").args(["./plain", "wait"]).preloaded(), 1, "Valgrind");
}

#[test]
fn examines_a_process_whose_memory_is_closed_to_it() {
    let place = Place::new();
    place.compile_silent("plain", &[]);
    // Started through the loader, it has no list for debuggers where we look, as under Yama.
    let loader = r#"exec "$(readelf -l plain | grep -oP 'interpreter: \K[^]]+')" ./plain wait"#;
    let running = Running::start(place.shell(loader).preloaded());
    ends(place.tidemalloc(&["doctor", &running.id()]), 0, &["is active"]);
    let running = Running::start(place.shell(loader));
    ends(place.tidemalloc(&["doctor", &running.id()]), 1, &["glibc"]);
}

#[test]
fn follows_path_and_scripts_without_running_them() {
    let place = Place::new();
    place.script("script", "#!/usr/bin/env -S A=b sh -e\ntouch ran\n");
    ends(place.tidemalloc(&["doctor", "./script"]), 1, &["/sh\"", "interpreter", "glibc"]);
    ends(place.tidemalloc(&["doctor", "sh"]).preloaded(), 0, &["is active"]);
    place.script("loader", "#!/bin/sh\ntouch ran\n");
    place.compile_silent("odd", &["-Wl,--dynamic-linker=./loader"]);
    refuses(place.tidemalloc(&["doctor", "./odd"]), 2, "its own loader");
    assert!(!place.path("ran").exists());
}

#[test]
fn bad_targets_get_one_line() {
    let place = Place::new();
    place.script("loop", "#!./loop\n");
    place.script("empty", "");
    place.compile_silent("lost", &["-Wl,--no-as-needed", text(&library().shared)]);
    place.shell("head -c 200 lost >cut; mkfifo pipe").succeeds();
    for (target, phrase) in [
        ("no-such-program", "no program \"no-such-program\""),
        ("./missing\nline", "No such file"),
        ("2147483647", "no process 2147483647"),
        ("99999999999999999999", "no process"),
        ("programs/silent.c", "not an ELF file"),
        ("./empty", "not an ELF file"),
        ("./cut", "cannot examine"),
        ("./programs", "not a regular file"),
        ("./pipe", "not a regular file"),
        ("./loop", "too many levels"),
        (text(&library().shared), "a library, not a program"),
        ("./lost", "libtidemalloc.so.0"),
    ] {
        refuses(place.tidemalloc(&["doctor", target]), 2, phrase);
    }
}
