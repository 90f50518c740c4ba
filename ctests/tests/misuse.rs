//! The checks that are always on: each mistake, in each size range, across threads.

use tidemalloc_ctests::{Outcome, Program, combinations, require, scratch};

const SIZES: &[&str] = &["32", "1000", "2000", "100000", "200000", "5000000"];

/// Who allocates, frees and errs; `misuse/misuse.h` explains the letters.
const FREEING_CASTS: &[&str] = &["mmm", "mmh", "mhm", "mhh", "xmm", "xhm", "xxm", "mxh"];
const LIVE_CASTS: &[&str] = &["mmm", "mmh", "xmm"];

const INTERIOR: &str = "pointer into the middle of a block";
const FOREIGN: &str = "pointer is not from the heap";

fn assert_all(outcomes: impl Iterator<Item = (bool, Outcome)>) {
    let failures: Vec<_> =
        outcomes.filter(|(passed, _)| !passed).map(|(_, outcome)| outcome.to_string()).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

/// The whole of stderr must be one line that names the function, the address and the mistake.
fn is_caught(name: &str, sizes: &[&str], casts: &[&str], by_free: &str, by_others: &str) {
    let program = Program::new(format!("misuse/{name}.c")).build();
    let calls = [
        ("free", "free", by_free),
        ("free_sized", "free", by_free),
        ("realloc", "realloc", by_others),
        ("malloc_usable_size", "malloc_usable_size", by_others),
    ];
    for (function, reported, mistake) in calls {
        assert_all(combinations(&[sizes, &[function], casts]).iter().map(|list| {
            let outcome = program.run().args(list.split_whitespace()).outcome();
            let line =
                format!("tidemalloc: {reported}({}): {mistake}\n", outcome.stdout.trim_end());
            (outcome.aborted() && outcome.stderr == line, outcome)
        }));
    }
}

fn is_caught_as_freed(name: &str) {
    is_caught(name, SIZES, FREEING_CASTS, "double free", "block is already free");
}

fn is_contained(name: &str, sizes: &[&str], seeds: u32) {
    let lists = sizes.iter().flat_map(|size| (0..seeds).map(move |seed| format!("{size} {seed}")));
    Program::new(format!("misuse/{name}.c")).build().succeeds_with_each(lists);
}

#[test]
fn freed_block() {
    is_caught_as_freed("freed-block");
}

#[test]
fn freed_only_block() {
    is_caught_as_freed("freed-only-block");
}

#[test]
fn reused_block() {
    is_caught_as_freed("reused-block");
}

#[test]
fn long_freed_block() {
    is_caught_as_freed("long-freed-block");
}

#[test]
fn block_moved_by_others() {
    is_caught_as_freed("block-moved-by-realloc");
}

#[test]
fn freed_blocks_while_sampling() {
    is_caught_while_sampling("mmm");
}

#[test]
fn another_threads_freed_blocks_while_sampling() {
    // qemu-user itself fails when a forked child starts a thread.
    require!(Native);
    is_caught_while_sampling("mmx");
}

fn is_caught_while_sampling(cast: &str) {
    let program = Program::new("misuse/freed-among-many.c").build();
    let records = scratch();
    for (option, interval) in [("PROFILE", "16K"), ("PROFILE", "on"), ("GUARD_PAGES", "64K")] {
        for list in combinations(&[&["48", "1000"], &["free", "realloc"], &[cast]]) {
            (program.run().args(list.split_whitespace()))
                .env(format!("TIDEMALLOC_{option}"), interval)
                .env("TIDEMALLOC_RECORDS", records.path())
                .succeeds();
        }
    }
}

#[test]
fn interior_pointer() {
    is_caught("interior-pointer", SIZES, LIVE_CASTS, INTERIOR, INTERIOR);
}

#[test]
fn misaligned_pointer() {
    is_caught("misaligned-pointer", SIZES, LIVE_CASTS, INTERIOR, INTERIOR);
}

#[test]
fn pointers_from_outside_the_heap() {
    for name in ["stack-pointer", "static-pointer", "mapped-pointer", "wild-pointer"] {
        is_caught(name, &["32", "200000"], &["mmm", "mmh"], FOREIGN, FOREIGN);
    }
}

#[test]
fn a_write_after_free_is_contained() {
    is_contained("write-after-free", &["16", "1000", "2000", "20000", "140000"], 16);
}

#[test]
fn a_write_before_a_block_is_contained() {
    is_contained("write-before-block", &["2000", "20000"], 45);
}

#[test]
fn an_overflow_off_a_mapping_is_contained() {
    require!(Native);
    // The layout varies from run to run.
    Program::new("misuse/overflow-off-a-mapping.c").build().succeeds_with_each([""; 8]);
}
