//! The `TIDEMALLOC_` variables and the heap limit.

use tidemalloc_ctests::{Outcome, Program, cases, require};

/// What `options/print-limit.c` prints when nothing stops it.
const UNLIMITED: u32 = 2048;

cases! {
    a_limit_set_by_a_call: "options/limit.c", needs Native, with ["call"];
    realloc_uses_all_room_under_a_limit: "options/realloc-at-the-limit.c", needs Native;
    mallopt_switches_purging: "options/trim-threshold.c", needs Native Glibc;
    a_big_heap_gets_huge_pages: "options/huge-pages.c", needs Native,
        with ["200 some", "20000 some", "33554432 some"];
}

fn mebibytes_available(name: &str, value: &str) -> (u32, Outcome) {
    let outcome = Program::new("options/print-limit.c").build().run().env(name, value).succeeds();
    (outcome.stdout.trim_end().parse().unwrap(), outcome)
}

/// The program must run on with the default, after one line that mentions each of `words`.
fn is_refused(name: &str, value: &str, words: &[&str]) {
    let (available, outcome) = mebibytes_available(name, value);
    assert_eq!(available, UNLIMITED, "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(
        outcome.stderr.starts_with("tidemalloc: ") && outcome.stderr.ends_with('\n'),
        "{outcome}"
    );
    for word in words.iter().chain([&name]) {
        assert!(outcome.stderr.contains(word), "no mention of {word}\n{outcome}");
    }
}

#[test]
fn a_limit_set_in_the_environment() {
    require!(Native);
    let program = Program::new("options/limit.c").build();
    for purge in ["on", "off"] {
        let run = program.run().arg("environment").env("TIDEMALLOC_PURGE", purge);
        run.env("TIDEMALLOC_LIMIT", "64M").succeeds();
    }
}

#[test]
fn sizes_are_read_as_people_type_them() {
    let spellings = ["512M", "512m", "512MB", "512 MiB", " 512M ", "524288K", "536870912", "0.5G"];
    for value in spellings {
        let (available, outcome) = mebibytes_available("TIDEMALLOC_LIMIT", value);
        assert!((480..=512).contains(&available) && outcome.stderr.is_empty(), "{outcome}");
    }
}

#[test]
fn switches_are_read_as_people_type_them() {
    for name in ["TIDEMALLOC_PURGE", "TIDEMALLOC_HUGE_PAGES"] {
        for value in ["on", "off", "ON", "Off", "1", "0", "true", "false", "yes", "no"] {
            let (_, outcome) = mebibytes_available(name, value);
            assert!(outcome.stderr.is_empty(), "{outcome}");
        }
    }
}

#[test]
fn the_cgroup_limit_leaves_a_working_heap() {
    let (available, outcome) = mebibytes_available("TIDEMALLOC_LIMIT", "cgroup");
    assert!(available > 0, "{outcome}");
}

#[test]
fn a_bad_value_is_named_with_what_is_accepted() {
    for value in ["lots", "-5M", "64X", "M", "1.2.3G", "99999999999999999999", "99999999999T"] {
        is_refused("TIDEMALLOC_LIMIT", value, &[value, "cgroup"]);
    }
    is_refused("TIDEMALLOC_PURGE", "maybe", &["maybe", "on", "off"]);
    is_refused("TIDEMALLOC_HUGE_PAGES", "of", &["on", "off"]);
}

#[test]
fn an_unruly_value_still_gets_one_line() {
    is_refused("TIDEMALLOC_LIMIT", "two\nlines", &["cgroup"]);
    is_refused("TIDEMALLOC_LIMIT", &"x".repeat(10_000), &["cgroup"]);
}

#[test]
fn a_misspelt_name_is_named_with_what_is_accepted() {
    is_refused("TIDEMALLOC_LIMT", "64M", &["LIMIT"]);
    is_refused("TIDEMALLOC_HUGEPAGES", "off", &["HUGE_PAGES"]);
}

#[test]
fn purging_can_be_turned_off() {
    require!(Native);
    let program = Program::new("options/purging.c").build();
    for (purge, expected) in [("on", 0..8), ("off", 90..120)] {
        let outcome = program.run().env("TIDEMALLOC_PURGE", purge).succeeds();
        let percent: Vec<i32> =
            outcome.stdout.split_whitespace().map(|n| n.parse().unwrap()).collect();
        assert!(expected.contains(&percent[0]) && percent[1] <= 2, "{outcome}");
    }
}

#[test]
fn trim_reaches_all_threads_with_purging_off() {
    require!(Native);
    let program = Program::new("memory/trim-reaches-all-threads.c").build();
    for size in ["64", "2048", "200000"] {
        program.run().arg(size).env("TIDEMALLOC_PURGE", "off").succeeds();
    }
}

#[test]
fn huge_pages_can_be_turned_off() {
    require!(Native);
    let program = Program::new("options/huge-pages.c").build();
    for size in ["200", "20000", "33554432"] {
        program.run().args([size, "none"]).env("TIDEMALLOC_HUGE_PAGES", "off").succeeds();
    }
}
