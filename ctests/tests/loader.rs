//! The ways in which a process comes by the library.

use tidemalloc_ctests::{Linkage, Program};

#[test]
fn every_linkage_serves_malloc() {
    for linkage in Linkage::ACTIVE {
        Program::new("loader/hello.c").linkage(linkage).build().run().succeeds();
    }
}

#[test]
fn a_test_program_refuses_to_run_on_another_allocator() {
    let outcome = Program::new("loader/hello.c").build().run().env("LD_PRELOAD", "").outcome();
    assert!(outcome.stderr.contains("malloc is not tidemalloc's"), "{outcome}");
    assert!(!outcome.status.success(), "{outcome}");
}
