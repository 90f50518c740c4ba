//! Calls before the library has set itself up, while it does, and after the process has begun to end.

use tidemalloc_ctests::{Linkage, Program, cases, require};

const FIRST_CALLERS: &str = "malloc free calloc realloc valloc mallinfo2 malloc_trim dlopen dlsym \
    dl_iterate_phdr pthread_atfork atexit pthread_setspecific pthread_create setenv fopen tzset \
    setlocale";

cases! {
    libc_wrappers_that_allocate: "startup/libc-wrappers-that-allocate.c";
}

#[test]
fn the_first_call_may_come_from_anywhere() {
    require!(Glibc);
    for linkage in [Linkage::Preloaded, Linkage::Archive] {
        let program = Program::new("startup/first-call.c").linkage(linkage).build();
        program.succeeds_with_each(FIRST_CALLERS.split(' '));
    }
}

#[test]
fn allocation_works_during_exit() {
    let program = Program::new("startup/allocate-during-exit.c").build();
    for ending in ["return", "pthread_exit"] {
        assert_eq!(program.run().arg(ending).succeeds().stdout, "flushed");
    }
}
