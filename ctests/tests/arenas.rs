//! The purpose-built allocators, from C and C++.

use tidemalloc_ctests::{Executable, Linkage, Program, require};

const GROWING: &[&str] = &["heap", "budget", "buffer", "spill"];
const ONE_REGION: &[&str] = &["budget", "buffer"];

fn model(name: &str) -> Program {
    Program::new(format!("arenas/model-{name}.c"))
}

fn matches_its_model(program: Program, backings: &[&str]) {
    let executable = program.build();
    for backing in backings {
        for seed in ["1", "2", "3"] {
            executable.run().args([seed, backing]).succeeds();
        }
    }
}

#[test]
fn an_arena_matches_its_model() {
    matches_its_model(model("arenas").flag("-DKIND=ARENA"), GROWING);
}

#[test]
fn a_double_frame_matches_its_model() {
    matches_its_model(model("arenas").flag("-DKIND=DOUBLE_FRAME"), GROWING);
}

#[test]
fn a_double_stack_matches_its_model() {
    matches_its_model(model("arenas").flag("-DKIND=DOUBLE_STACK"), ONE_REGION);
}

#[test]
fn a_pool_matches_its_model() {
    matches_its_model(model("pool"), GROWING);
}

#[test]
fn a_class_pool_matches_its_model() {
    matches_its_model(model("class-pool"), GROWING);
}

#[test]
fn a_buddy_allocator_matches_its_model() {
    matches_its_model(model("buddy"), ONE_REGION);
}

#[test]
fn a_compacting_heap_matches_its_model() {
    matches_its_model(model("compacting"), ONE_REGION);
}

#[test]
fn failures_are_clean_and_memory_is_not_wasted() {
    for linkage in [Linkage::Preloaded, Linkage::Static] {
        Program::new("arenas/limits.c").linkage(linkage).build().run().arg("calls").succeeds();
    }
}

#[test]
fn compaction_brings_a_half_empty_heap_to_within_a_tenth_of_its_live_bytes() {
    require!(Native);
    Program::new("arenas/limits.c").build().run().arg("resident").succeeds();
}

#[test]
fn handles_cost_little_and_stay_stale() {
    require!(Native);
    Program::new("arenas/handles.c")
        .build()
        .succeeds_with_each(["small", "churn", "limit", "frames", "pins", "vast"]);
}

#[test]
fn threads_share_a_pool() {
    Program::new("arenas/threads.c").build().run().arg("stay").succeeds();
}

#[test]
fn a_child_of_fork_uses_what_other_threads_were_using() {
    require!(Native);
    Program::new("arenas/threads.c").build().run().arg("fork").succeeds();
}

fn misuse() -> Executable {
    Program::new("arenas/misuse.c").build()
}

#[test]
fn misuse_is_reported_with_the_allocators_name() {
    let (arenas, by_pointer) = ("arena frame low high", "pool shared class buddy");
    for (kinds, mistakes, report) in [
        (arenas, "stale-mark mark-before-reset", "stale mark"),
        (arenas, "foreign-mark", "mark is from another arena"),
        ("frame low high", "destroy-part", "only a part"),
        (by_pointer, "free-foreign free-malloc free-wild", "pointer is not a live block"),
        (by_pointer, "double-free", "double free"),
        ("pool shared class", "free-after-reset", "pointer is not a live block"),
        ("buddy", "late-double-free free-after-reset", "double free"),
        ("pool shared buddy", "free-middle", "pointer into the middle of a block"),
        ("class", "free-middle", "pointer is not a live block"),
        ("class", "free-wrong-size", "size or alignment is not the block's"),
        ("compacting", "free-pinned", "block is pinned"),
        ("compacting", "unpin-twice", "block is not pinned"),
        ("compacting", "free-stale foreign-handle", "stale handle"),
    ] {
        for kind in kinds.split(' ') {
            for mistake in mistakes.split(' ') {
                let outcome = misuse().run().args([kind, mistake]).aborts_with(report);
                assert!(outcome.stderr.ends_with(" \"victim\"\n"), "{outcome}");
            }
        }
    }
}

fn interface() -> Program {
    Program::new("arenas/interface.cpp").flag("-Wpedantic").flag("-Wshadow")
}

#[test]
fn the_cxx_interface_works() {
    require!(Cxx);
    interface().flag("-O2").build().run().succeeds();
}

#[test]
fn the_cxx_interface_works_without_exceptions_or_rtti() {
    require!(Cxx);
    interface().flag("-O0").flag("-fno-exceptions").flag("-fno-rtti").build().run().succeeds();
}

#[test]
fn the_cxx_interface_works_with_clang_and_cxx20() {
    require!(Cxx, Host);
    interface().libcxx().flag("-O0").flag("-std=c++20").build().run().succeeds();
}

fn example(name: &str) -> Executable {
    Program::new(format!("../examples/allocators/{name}")).linkage(Linkage::Shared).build()
}

#[test]
fn the_request_handler_example_works() {
    let expected =
        "  user=ada\n  page=2\nstatus 200\nstatus 400\nstatus 413\n  sort=date\nstatus 200\n";
    assert_eq!(example("request-handler.c").run().succeeds().stdout, expected);
}

#[test]
fn the_frame_loop_example_works() {
    require!(Cxx);
    let outcome = example("frame-loop.cpp").run().succeeds();
    assert!(outcome.stdout.starts_with("frame 59: 60 sparks, 59 in the frame before"), "{outcome}");
}

#[test]
fn moving_scattered_survivors_gives_their_pages_back() {
    require!(Native);
    for alignment in ["16", "64"] {
        Program::new("arenas/moving.c").build().run().arg(alignment).succeeds();
    }
}
