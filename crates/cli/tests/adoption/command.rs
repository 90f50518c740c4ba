//! `tidemalloc run`, and the manners of the command as a whole.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use tidemalloc_ctests::{archive, library};

use crate::support::{Place, Running, ends, prints, refuses, text};

#[test]
fn run_serves_the_program_and_its_children() {
    let place = Place::new();
    place.compile_silent("silent", &[]);
    prints(place.local("silent"), "absent");
    prints(place.tidemalloc(&["run", "./silent"]), "active");
    prints(place.tidemalloc(&["run", "--", "sh", "-c", "cd / && \"$OLDPWD\"/silent"]), "active");
}

#[test]
fn run_passes_on_arguments_status_and_signals() {
    let place = Place::new();
    let words = ["run", "printf", "%s|", "--help", "--library", "a b", ""];
    prints(place.tidemalloc(&words), "--help|--library|a b||");
    ends(place.tidemalloc(&["run", "sh", "-c", "exit 42"]), 42, &[]);

    let mut running = Running::start(place.tidemalloc(&["run", "sh", "-c", "echo $$; exec cat"]));
    assert_eq!(running.first_line, running.id());
    let _input = running.child.stdin.take();
    place.shell("kill -TERM $1").arg(running.id()).succeeds();
    assert_eq!(running.child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn run_keeps_ignored_signals_and_other_preloads() {
    let place = Place::new();
    let compare = r#"for trap in - ''; do
        trap "$trap" PIPE
        [[ $(grep SigIgn /proc/self/status) == $("$1" run --library "$2" grep SigIgn /proc/self/status) ]]
    done"#;
    place.shell(compare).arg(env!("CARGO_BIN_EXE_tidemalloc")).arg(&library().shared).succeeds();

    let run = place.tidemalloc(&["run", "printenv", "LD_PRELOAD"]).env("LD_PRELOAD", "libm.so.6");
    ends(run, 0, &["libtidemalloc.so", ":libm.so.6"]);
}

#[test]
fn run_warns_when_the_preload_cannot_take_effect() {
    let place = Place::new();
    place.compile_silent("static", &["-static"]);
    place.compile_silent("own", &["programs/own-malloc.c", "-fno-builtin"]);
    place.compile_silent("asan", &["-fsanitize=address"]);
    place.run("musl-gcc").args(["programs/silent.c", "-o", "musl"]).succeeds();
    place.script("script", "#!/usr/bin/env ./static\n");
    for (program, answer, reason) in [
        ("./static", "absent", "statically linked"),
        ("./script", "absent", "statically linked"),
        ("./own", "inactive", "its own allocator"),
        ("./asan", "absent", "AddressSanitizer"),
        ("./musl", "absent", "musl"),
    ] {
        let outcome = ends(place.tidemalloc(&["run", program]), 0, &["warning", reason]);
        assert!(
            outcome.stdout.trim_end() == answer && outcome.stderr.lines().count() == 1,
            "{outcome}"
        );
    }
}

#[test]
fn run_does_not_warn_of_a_program_that_contains_tidemalloc() {
    let place = Place::new();
    place.compile_silent("ours", &["-static", "-Wl,-u,malloc", text(archive())]);
    prints(place.tidemalloc(&["run", "./ours"]), "active");
}

#[test]
fn run_reports_what_it_cannot_start() {
    let place = Place::new();
    refuses(place.tidemalloc(&["run", "no-such-program"]), 127, "no-such-program");
    refuses(place.tidemalloc(&["run", "programs/silent.c"]), 126, "Permission denied");
    refuses(place.tidemalloc(&["run", "--library", "missing.so", "true"]), 2, "missing.so");
    refuses(place.tidemalloc(&["run", "--library", "programs/silent.c", "true"]), 2, "not an ELF");
    refuses(place.tidemalloc(&["run", "--library", "/bin/sh", "true"]), 2, "not libtidemalloc.so");
    ends(place.tidemalloc(&["run"]), 2, &["Usage:"]);
}

#[test]
fn run_keeps_no_link_where_others_can_write() {
    let place = Place::new();
    place.compile_silent("silent", &[]);
    fs::copy(&library().shared, place.path("a b.so")).unwrap();
    fs::create_dir_all(place.path("cache/tidemalloc")).unwrap();
    fs::set_permissions(place.path("cache/tidemalloc"), fs::Permissions::from_mode(0o777)).unwrap();
    let run = place.tidemalloc(&["run", "--library", "a b.so", "./silent"]);
    prints(run.clone().env("TMPDIR", place.path("temporary")), "active");
    assert_eq!(fs::read_dir(place.path("cache/tidemalloc")).unwrap().count(), 0);
    refuses(run.env("TMPDIR", place.path("c d")), 2, "XDG_CACHE_HOME");
}

#[test]
fn help_version_and_completions() {
    let place = Place::new();
    ends(place.tidemalloc(&["--help"]), 0, &["run", "doctor", "completions"]);
    ends(place.tidemalloc(&["--version"]), 0, &[crate::support::VERSION]);
    ends(place.tidemalloc(&["docter"]), 2, &["doctor"]);
    for shell in ["zsh", "FISH"] {
        ends(place.tidemalloc(&["completions", shell]), 0, &["doctor"]);
    }
    let complete = r#"source <("$1" completions bash)
        COMP_WORDS=(tidemalloc doc) COMP_CWORD=1
        _tidemalloc tidemalloc doc tidemalloc && echo "${COMPREPLY[@]}""#;
    prints(place.shell(complete).arg(env!("CARGO_BIN_EXE_tidemalloc")), "doctor");
}
