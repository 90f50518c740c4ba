//! glibc's functions for tuning and reporting.

use super::malloc::export;
use allocator::api::info;
use allocator::heap;
use core::ffi::c_int;
use core::fmt;

/// `struct mallinfo2` and `struct mallinfo`: ten numbers each.
#[repr(C)]
pub struct Figures<T>([T; 10]);

/// A C stream. Writing may allocate, so the caller holds no lock.
struct Stream(*mut libc::FILE);

impl fmt::Write for Stream {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the stream is open, and `text` is that long.
        let written = unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.0) };
        if written == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Writing is a cancellation point, and cancellation must not unwind through Rust.
fn write_uncancelled(stream: *mut libc::FILE, write: impl FnOnce(&mut Stream) -> fmt::Result) {
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    let mut state = 0;
    // SAFETY: `state` is writable.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &raw mut state) };
    // The stream records a failure itself.
    let _ = write(&mut Stream(stream));
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &raw mut state) };
}

export!(mallinfo2; () -> Figures<usize> { Figures(info::mallinfo()) });

export!(mallinfo, __libc_mallinfo; () -> Figures<c_int> {
    Figures(info::mallinfo().map(|figure| figure as c_int))
});

export!(mallopt, __libc_mallopt; (parameter: c_int, value: c_int) -> c_int {
    info::mallopt(parameter, value);
    1
});

export!(malloc_trim; (_pad: usize) -> c_int { heap::trim().into() });

export!(malloc_stats; () {
    unsafe extern "C" {
        static mut stderr: *mut libc::FILE;
    }
    // SAFETY: libc defines the variable.
    write_uncancelled(unsafe { stderr }, info::write_stats);
});

export!(malloc_info; (options: c_int, stream: *mut libc::FILE) -> c_int {
    if options != 0 {
        return libc::EINVAL;
    }
    write_uncancelled(stream, info::write_info);
    0
});
