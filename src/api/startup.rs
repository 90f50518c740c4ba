//! What happens when the library is loaded and unloaded. Allocation works before the one, with the
//! default options, and at exit after the other.

use crate::sys::field::Field;
use crate::{debug, heap, options};

#[used]
#[unsafe(link_section = ".init_array")]
pub static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    load_options();
    // `tidemalloc stats` looks for this.
    core::hint::black_box(&debug::ANCHOR);
    heap::install_fork_handlers();
}

/// Reads the environment if that has not been done. False if libc has yet to set it up.
pub fn load_options() -> bool {
    static LOADED: Field<bool> = Field::zero();
    if !LOADED.get() {
        LOADED.set(options::load(debug::OPTIONS));
    }
    LOADED.get()
}

#[used]
#[unsafe(link_section = ".fini_array")]
pub static DESTRUCTOR: extern "C" fn() = stop;

extern "C" fn stop() {
    // musl never unloads, and deleting a key there makes system calls that a sandbox may forbid.
    if cfg!(target_env = "gnu") {
        heap::thread::stop_watching_exits();
    }
}
