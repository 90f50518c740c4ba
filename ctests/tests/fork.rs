//! `fork`, whatever else the process is doing.

use tidemalloc_ctests::{Linkage, Program, cases, require};

cases! {
    fork_waits_for_an_allocating_thread: "fork/fork-waits-for-allocating-thread.c", needs Glibc,
        with ["mutex", "streams"];
    many_threads_fork: "fork/many-threads-fork.c", needs Native;
    fork_in_a_signal_handler: "fork/fork-in-signal-handler.c", with ["single", "threaded"];
    handlers_that_allocate: "fork/handlers-that-allocate.c", needs Glibc;
    a_child_handler_starts_a_thread: "fork/handler-starts-a-thread.c", needs Native Glibc;
    vfork_beside_fork: "fork/vfork-beside-fork.c", needs Native Glibc;
    a_child_reuses_vanished_heaps: "fork/child-reuses-vanished-heaps.c", needs Native,
        with ["100", "10000", "500000"];
}

#[test]
fn fork_while_threads_allocate() {
    // qemu-user itself can deadlock when a forked child starts a thread.
    require!(Native);
    for linkage in [Linkage::Preloaded, Linkage::Static] {
        Program::new("fork/fork-while-threads-allocate.c")
            .linkage(linkage)
            .build()
            .run()
            .succeeds();
    }
}
