//! Plays each input as a script against the tests' shadow model. `scripts/fuzz` runs it.
//!
//! Inputs share one heap, which each leaves empty.

#![no_main]

#[path = "../src/tests/script.rs"]
mod script;
#[path = "../src/tests/shadow.rs"]
mod shadow;
#[path = "../src/tests/thread.rs"]
mod thread;

use tidemalloc::{api, heap, options, sys};

fn set_up() {
    if let Ok(kib) = std::env::var("FUZZ_PAGE_KIB") {
        sys::fake::set_page_size(kib.parse::<usize>().expect("FUZZ_PAGE_KIB is a number") << 10);
    }
    script::use_short_break();
}

libfuzzer_sys::fuzz_target!(init: set_up(), |bytes: &[u8]| {
    script::finish(script::play(&script::decode(bytes), shadow::Shadow::default()));
});
