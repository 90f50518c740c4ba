//! The C functions for statistics, profiles and leaks.

use allocator::debug;
use allocator::debug::stats::{self, Format, Place, Stats};
use core::ffi::{CStr, c_char, c_int, c_long, c_void};

/// Accounts for this process's resident memory. Pass `sizeof *stats`, so that a newer library with
/// more figures writes no further. Returns 0, or an `errno` value if /proc cannot be read.
///
/// # Safety
/// `stats` must have room for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_read_stats(stats: *mut Stats, size: usize) -> c_int {
    let copy = |own: stats::Report| {
        // SAFETY: the caller's promise.
        unsafe {
            stats.cast::<u8>().write_bytes(0, size);
            stats
                .cast::<u8>()
                .copy_from((&raw const own.stats).cast(), size.min(size_of::<Stats>()));
        }
    };
    stats::own().map(copy).err().unwrap_or(0)
}

/// Writes the same figures as "text", "json" or "prometheus". Like `snprintf`, it returns the whole
/// length and writes no more than `size` bytes. On failure it returns -1 and sets `errno`.
///
/// # Safety
/// `buffer` must have room for `size` bytes, and `format` must be a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_format_stats(
    buffer: *mut c_char,
    size: usize,
    format: *const c_char,
) -> c_long {
    // SAFETY: the caller's promise.
    let format = (!format.is_null()).then(|| unsafe { CStr::from_ptr(format) }.to_bytes());
    let text = (format.and_then(Format::named).ok_or(libc::EINVAL))
        .and_then(|format| Ok(stats::own()?.render(format)));
    let Ok(text) = text.inspect_err(|&error| allocator::sys::os::set_errno(error)) else {
        return -1;
    };
    if let Some(room) = size.checked_sub(1) {
        let length = room.min(text.len());
        // SAFETY: the caller's promise.
        unsafe {
            buffer.copy_from(text.as_ptr().cast(), length);
            buffer.add(length).write(0);
        }
    }
    text.len() as c_long
}

/// Says which segment of the process, or which heap block, any address lies in.
#[unsafe(no_mangle)]
pub extern "C" fn tide_locate(address: *const c_void) -> Place {
    stats::locate(address as usize)
}

/// Starts or resumes the heap profile, with a sample for about every `interval` bytes allocated; 0
/// means 1 MiB. False if the interval is above 128 MiB. Other threads join in at their next refill.
#[unsafe(no_mangle)]
pub extern "C" fn tide_profile_start(interval: usize) -> bool {
    debug::start_profile(interval)
}

/// Stops taking samples. Blocks that were sampled still leave the profile when they are freed.
#[unsafe(no_mangle)]
pub extern "C" fn tide_profile_stop() {
    debug::stop_profile();
}

/// Saves the profile in a new file, for `tidemalloc report`. Returns 0 or an `errno` value: EEXIST
/// if the path is taken, ENODATA if no profile was started.
///
/// # Safety
/// `path` must be a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_profile_save(path: *const c_char) -> c_int {
    if path.is_null() {
        return libc::EINVAL;
    }
    // SAFETY: the caller's promise.
    debug::save_profile(unsafe { CStr::from_ptr(path) }).err().unwrap_or(0)
}

/// Marks this moment for `tide_leaks_since`.
#[unsafe(no_mangle)]
pub extern "C" fn tide_checkpoint() -> usize {
    debug::checkpoint()
}

/// Counts the blocks allocated since `checkpoint` that are now unreachable, and adds them and those
/// merely not freed to the leak report. Returns -1, and says why on standard error, unless the
/// program runs under `tidemalloc leaks` or with TIDEMALLOC_LEAKS=on.
#[unsafe(no_mangle)]
pub extern "C" fn tide_leaks_since(checkpoint: usize) -> c_long {
    debug::leaks_since(checkpoint).map_or(-1, |blocks| blocks as c_long)
}
