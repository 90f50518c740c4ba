//! Uses `TideMalloc` and the process's `malloc` at once, from several threads.

use std::ffi::c_void;
use std::{env, slice, thread};

#[global_allocator]
static ALLOCATOR: tidemalloc::TideMalloc = tidemalloc::TideMalloc;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut c_void);
    safe fn sbrk(increment: isize) -> *mut c_void;
}

fn churn(mark: u8) {
    for _ in 0..10 {
        let sizes = (0..2000).map(|index| 1 + index * index % if index % 100 == 0 { 400_000 } else { 5000 });
        // SAFETY: each block is used within its size and freed once.
        unsafe {
            let allocate = |size| (vec![mark; size], slice::from_raw_parts_mut(malloc(size), size));
            let mut pairs: Vec<_> = sizes.map(allocate).collect();
            pairs.iter_mut().for_each(|(ours, theirs)| theirs.copy_from_slice(ours));
            let expected = vec![mark; 400_000];
            for (ours, theirs) in pairs {
                assert!(expected.starts_with(&ours) && ours == theirs);
                free(theirs.as_mut_ptr().cast());
            }
        }
    }
}

fn main() {
    if env::args().len() > 1 {
        let block = Box::into_raw(Box::new([0u8; 64]));
        // Deliberately unsound: tidemalloc's message proves that it serves Rust.
        (0..2).for_each(|_| drop(unsafe { Box::from_raw(std::hint::black_box(block)) }));
    }

    let before = sbrk(0);
    let held: Vec<_> = (0..20_000).map(|_| vec![1u8; 1000]).collect();
    assert_eq!(sbrk(0), before, "the break belongs to malloc");
    drop(std::hint::black_box(held));

    thread::scope(|scope| {
        scope.spawn(|| churn(1));
        scope.spawn(|| churn(2));
        churn(3);
    });
    println!("intact");
}
