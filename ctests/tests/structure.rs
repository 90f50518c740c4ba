//! Where blocks come from, how free space merges, and random operations against a model.

use std::env;

use tidemalloc_ctests::{Program, cases, combinations, require};

const ORDERS: &[&str] = &["012", "021", "102", "120", "201", "210"];

cases! {
    brk_serves_requests_below_128_kib: "structure/brk-below-128-kib.c", needs Break;
    medium_neighbours_merge: "structure/neighbours-merge.c", needs Break,
        with combinations(&[&["2000", "10000", "40000"], ORDERS, &["own", "other"]]);
    large_neighbours_merge: "structure/neighbours-merge.c",
        with combinations(&[&["204800"], ORDERS, &["own", "other"]]);
    an_emptied_slab_serves_another_size: "structure/emptied-spans-serve-another-size.c",
        needs Break, with ["16 1024", "64 512", "1024 48"];
    freed_spans_merge: "structure/emptied-spans-serve-another-size.c", needs Break,
        with ["64 131071", "1024 5000", "5000 131071", "100000 64"];
    medium_blocks_fit_exactly: "structure/medium-blocks-fit-exactly.c";
    large_blocks_share_mappings: "structure/large-blocks-share-mappings.c", needs Native;
    large_calloc_stays_untouched: "structure/large-calloc-stays-untouched.c", needs Native;
    calloc_learns_from_earlier_tables: "structure/calloc-learns-from-earlier-tables.c", needs Native;
    realloc_grows_without_copies: "structure/realloc-grows-without-copies.c", needs Native;
    one_thread_agrees_with_the_model: "structure/shadow-model.c", with ["1 1", "2 1", "3 1"];
    several_threads_agree_with_the_model: "structure/shadow-model.c", with ["4 2", "5 4", "6 16"];
    crowds_of_threads_agree_with_the_model: "structure/shadow-model.c", with ["7 256"];
}

#[test]
fn the_model_holds_under_every_option() {
    let program = Program::new("structure/shadow-model.c").build();
    for (name, value) in [("PURGE", "off"), ("HUGE_PAGES", "off"), ("LIMIT", "256M")] {
        program.run().args(["8", "3"]).env(format!("TIDEMALLOC_{name}"), value).succeeds();
    }
}

/// Brief by default; `scripts/soak` sets the variables. The program has its own time-out.
#[test]
fn soak() {
    require!(Native);
    let setting = |name, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    let arguments = [setting("SOAK_SECONDS", "5"), setting("SOAK_THREADS", "8")];
    let run = Program::new("structure/soak.c").build().run().args(arguments);
    let status = run.command().status().unwrap();
    assert!(status.success(), "{status}");
}
