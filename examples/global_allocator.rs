//! A Rust program on tidemalloc: `cargo run --example global_allocator`.
//!
//! Only Rust's allocations change. C libraries in the process keep their `malloc`.

use std::thread;

#[global_allocator]
static ALLOCATOR: tidemalloc::TideMalloc = tidemalloc::TideMalloc;

fn main() {
    let make_strings = || (0..100_000).map(|number| format!("string {number}")).collect::<Vec<_>>();
    let workers: Vec<_> = (0..4).map(|_| thread::spawn(make_strings)).collect();
    let strings: Vec<_> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
    println!("{} strings", strings.len());
}
