use tidemalloc_ctests::{Linkage, scratch};

use super::*;

fn at(name: &str) -> String {
    marked("bugs.cpp", name)
}

/// Runs `bug`, and expects the message and each stack's title followed by its marked line.
#[track_caller]
fn reports(options: &[&str], bug: &[&str], message: &str, stacks: &[(&str, &str)]) {
    let mut pieces = vec!["tidemalloc: error in process".into(), message.into()];
    pieces.extend(stacks.iter().flat_map(|(title, line)| [format!("{title} at:"), at(line)]));
    let pieces: Vec<&str> = pieces.iter().map(String::as_str).collect();
    expect(&under(options, &program("bugs.cpp").build(), bug), 1, &pieces);
}

const CHECK: &[&str] = &["check"];
const GUARDED: &[&str] = &["check", "--guard-pages"];

#[test]
fn overruns_are_found_in_every_size_range() {
    let stacks = [("detected", "release"), ("allocated", "allocate")];
    for size in ["0", "13", "32", "5000", "262144"] {
        let message = format!("buffer overflow: write at offset {size} of a {size}-byte block");
        reports(CHECK, &["overflow", size], &message, &stacks);
    }
    reports(CHECK, &["memcpy-overflow"], "buffer overflow: write at offset 32", &stacks);
    reports(CHECK, &["overflow-never-freed"], "buffer overflow", &stacks[1..]);
    for options in [CHECK, GUARDED] {
        reports(options, &["overflow", "13"], "buffer overflow: write at offset 13", &stacks);
        reports(
            options,
            &["underflow"],
            "buffer underflow: write at offset -1 of a 32-byte",
            &stacks,
        );
    }
}

#[test]
fn writes_after_free_are_found() {
    let message = "write after free: write at offset 3 of a 32-byte block";
    for bug in ["write-after-free", "write-after-free-then-churn"] {
        reports(CHECK, &[bug], message, &[("freed", "release"), ("allocated", "allocate")]);
    }
    reports(CHECK, &["write-after-realloc"], message, &[("freed", "realloc")]);
}

#[test]
fn wrong_frees_are_named() {
    let all = [("detected", "again"), ("freed", "release"), ("allocated", "allocate")];
    for options in [CHECK, GUARDED] {
        reports(options, &["double-free"], "double free: free of a 32-byte block", &all);
    }
    reports(CHECK, &["interior-free"], "invalid free: free of offset 4 of a 32-byte", &all[2..]);
    reports(CHECK, &["stack-free"], "invalid free: free of 0x", &[("detected", "release")]);
    for (bug, message) in [
        ("array-delete", "mismatched free: delete of a 40-byte block"),
        ("array-cookie", "mismatched free: delete of offset 8 of a 104-byte block"),
        ("scalar-delete-array", "mismatched free: delete[] of a 4-byte block"),
        ("malloc-delete", "that came from malloc"),
        ("new-free", "that came from new\n"),
        ("wrong-size", "wrong size: delete of a 64-byte block"),
    ] {
        reports(CHECK, &[bug], message, &[("detected", bug)]);
    }
    let allowed =
        under(&["check", "--allow-mismatch"], &program("bugs.cpp").build(), &["array-delete"]);
    expect(&allowed, 0, &["no heap errors in 1 process"]);
}

#[test]
fn guard_pages_stop_at_the_faulting_line() {
    let allocated = ("allocated", "allocate");
    for size in ["32", "4096", "262144"] {
        let place = format!(" at offset {size} of a {size}-byte block");
        reports(GUARDED, &["read-past-end", size], &place, &[("detected", "peek"), allocated]);
        let stacks = [("detected", "peek"), ("freed", "release"), allocated];
        reports(GUARDED, &["read-after-free", size], "use after free: ", &stacks);
    }
    reports(GUARDED, &["write-after-free"], "use after free: ", &[("detected", "poke")]);
    reports(
        GUARDED,
        &["memcpy-overflow"],
        "buffer overflow: ",
        &[("detected", "memcpy"), allocated],
    );
    let exact = ["check", "--guard-pages", "--align", "1"];
    reports(
        &exact,
        &["read-past-end", "13"],
        " at offset 13 of a 13-byte",
        &[("detected", "peek")],
    );
}

#[test]
fn other_faults_stay_the_programs_own() {
    let outcome = under(GUARDED, &program("bugs.cpp").build(), &["null"]);
    expect(&outcome, 128 + libc::SIGSEGV, &["SIGSEGV"]);
}

#[test]
fn sampled_guard_pages_write_a_record_only_on_an_error() {
    let (bugs, directory) = (program("bugs.cpp").build(), scratch());
    let service =
        || bugs.run().env("TIDEMALLOC_GUARD_PAGES", "sampled").current_dir(directory.path());
    service().arg("none").succeeds();
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    let outcome = service().arg("sampled").aborts_with("use after free: ");
    assert!(outcome.stderr.contains("run: tidemalloc report"), "{outcome}");
    let report = tidemalloc(&["report"]).arg(directory.path()).outcome();
    expect(&report, 1, &["use after free", &at("peek"), &at("release"), &at("allocate")]);
}

#[test]
fn linked_programs_are_checked_and_our_frames_hidden() {
    for linkage in [Linkage::Shared, Linkage::Archive, Linkage::Static] {
        let bugs = program("bugs.cpp").linkage(linkage).flag("-Wl,--eh-frame-hdr").build();
        let outcome = under(&["check", "--depth", "1"], &bugs, &["array-delete"]);
        expect(&outcome, 1, &["came from new[]", "detected at:", &at("array-delete")]);
    }
}

#[test]
fn memory_holds_the_documented_patterns() {
    expect(&under(CHECK, &program("patterns.c").build(), &[]), 0, &["no heap errors"]);
}

#[test]
fn a_correct_program_passes_in_every_mode() {
    let correct = program("correct.cpp").build();
    let modes: [&[&str]; 6] = [
        CHECK,
        GUARDED,
        &["leaks"],
        &["profile"],
        &["profile", "--interval", "1k"],
        &["profile", "--exact"],
    ];
    for options in modes {
        expect(&under(options, &correct, &[]), 0, &[]);
    }
    let directory = scratch();
    let in_scratch = || correct.run().current_dir(directory.path());
    in_scratch().env("TIDEMALLOC_GUARD_PAGES", "4K").succeeds();
    in_scratch()
        .env("TIDEMALLOC_GUARD_PAGES", "sampled")
        .env("TIDEMALLOC_PROFILE", "4K")
        .succeeds();
    let everything =
        ["CHECK", "LEAKS", "PROFILE", "GUARD_PAGES"].map(|name| format!("TIDEMALLOC_{name}"));
    everything.iter().fold(in_scratch(), |run, name| run.env(name, "ON")).succeeds();
    expect(
        &tidemalloc(&["report"]).arg(directory.path()).outcome(),
        0,
        &["no heap errors", "no leaks"],
    );
}

#[test]
fn a_program_that_is_not_on_tidemalloc_does_not_pass() {
    let alone = program("plugin.c")
        .flag("-DNAME=unused")
        .flag("-DSIZE=1")
        .flag("-Drun=main")
        .flag("-Wno-main");
    let alone = alone.linkage(Linkage::Absent).flag("-static").build();
    expect(&under(CHECK, &alone, &[]), 2, &["did not run on tidemalloc"]);
}

#[test]
fn guard_pages_and_fork_work_on_old_kernels() {
    let on_old_kernel = |source, argument| {
        under(
            GUARDED,
            &program("old-kernel.c").build(),
            &[text(&program(source).build().path), argument],
        )
    };
    expect(&on_old_kernel("bugs.cpp", "read-after-free"), 1, &["use after free", &at("peek")]);
    expect(&on_old_kernel("bugs.cpp", "read-past-end"), 1, &["buffer overflow", &at("peek")]);
    expect(
        &on_old_kernel("bugs.cpp", "many"),
        0,
        &["any more get guard bytes only", "no heap errors"],
    );
    expect(&on_old_kernel("correct.cpp", ""), 0, &["no heap errors in 12 processes"]);
}

#[test]
fn a_program_with_its_own_operators_gets_no_false_mismatch() {
    for linkage in [Linkage::Preloaded, Linkage::Archive] {
        let replaced = program("correct.cpp")
            .flag("-DOWN_NEW")
            .flag("-Wno-mismatched-new-delete")
            .linkage(linkage)
            .build();
        expect(&under(CHECK, &replaced, &[]), 0, &["no heap errors"]);
    }
}
