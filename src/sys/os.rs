//! Memory and waiting, as the kernel offers them. Every call may fail, and says so.
//!
//! This is the one seam: under test, `fake` stands between it and the kernel.

#[cfg(any(test, fuzzing))]
use super::fake::call;
use super::field::Field;
#[cfg(not(any(test, fuzzing)))]
use super::syscall::call;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use core::sync::atomic::AtomicU32;

/// The size of a transparent huge page with 4 KiB pages, and the unit in which the arena grows.
pub const HUGE_PAGE: usize = 2 << 20;

pub(super) static PAGE_SIZE: Field<usize> = Field::zero();

#[inline]
pub fn page_size() -> usize {
    #[cold]
    fn ask() -> usize {
        // SAFETY: no preconditions; the kernel always supplies this entry.
        PAGE_SIZE.set(unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize);
        PAGE_SIZE.get()
    }
    match PAGE_SIZE.get() {
        0 => ask(),
        size => size,
    }
}

#[inline(always)]
pub const fn align_down(value: usize, alignment: usize) -> usize {
    value & !(alignment - 1)
}

#[inline(always)]
pub const fn align_up(value: usize, alignment: usize) -> usize {
    align_down(value + (alignment - 1), alignment)
}

/// The whole units of `alignment` inside `range`. Its start may lie past its end.
#[inline(always)]
pub const fn inner(range: Range<usize>, alignment: usize) -> Range<usize> {
    align_up(range.start, alignment)..align_down(range.end, alignment)
}

/// Maps zeroed pages, at `hint` if that is free. They get no huge page unless asked.
pub fn map_near(hint: usize, length: usize) -> Option<usize> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
    // SAFETY: without MAP_FIXED no existing mapping is touched.
    let start = unsafe { call(libc::SYS_mmap, [hint, length, protection, flags, usize::MAX, 0]) };
    start.ok().inspect(|&start| allow_huge_pages(start..start + length, false))
}

/// Maps zeroed pages anywhere.
pub fn map(length: usize) -> Option<usize> {
    map_near(0, length)
}

/// Maps zeroed pages exactly at `range`, if nothing is there.
pub fn map_at(range: Range<usize>) -> bool {
    let Some(start) = map_near(range.start, range.len()) else { return false };
    if start != range.start {
        // SAFETY: mapped just now, and known to nobody.
        unsafe { unmap(start..start + range.len()) };
    }
    start == range.start
}

/// Maps zeroed pages at a multiple of `alignment`, a power of two.
pub fn map_aligned(length: usize, alignment: usize) -> Option<usize> {
    let padded = length.checked_add(alignment.saturating_sub(page_size()))?;
    let mapped = map(padded)?;
    let start = align_up(mapped, alignment);
    for surplus in [mapped..start, start + length..mapped + padded] {
        if !surplus.is_empty() {
            // SAFETY: mapped just now. A failure only leaves untouched address space behind.
            unsafe { unmap(surplus) };
        }
    }
    Some(start)
}

/// Fails at the kernel's limit on mappings, when the range is the middle of one.
///
/// # Safety
/// The pages must be ours and unused.
pub unsafe fn unmap(range: Range<usize>) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_munmap, [range.start, range.len()]) }.is_ok()
}

/// Resizes `range`, moving its pages if need be. On failure nothing changes.
///
/// # Safety
/// The pages must be ours, and nobody may use the old addresses after success.
pub unsafe fn remap(range: Range<usize>, length: usize) -> Option<usize> {
    let flags = libc::MREMAP_MAYMOVE as usize;
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_mremap, [range.start, range.len(), length, flags]) }.ok()
}

/// Gives pages back to the kernel, after which they read as zero. Fails on locked pages.
///
/// # Safety
/// The pages must be ours, and their contents unwanted.
pub unsafe fn release(range: Range<usize>) -> bool {
    // SAFETY: the caller's promise.
    unsafe { advise(range, libc::MADV_DONTNEED) }
}

/// # Safety
/// The pages must be ours, and no access that `protection` forbids may be expected to work.
pub unsafe fn protect(range: Range<usize>, protection: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_mprotect, [range.start, range.len(), protection as usize]) }.is_ok()
}

/// Says whether later faults in `range`, and khugepaged, may use huge pages.
pub fn allow_huge_pages(range: Range<usize>, allowed: bool) {
    // SAFETY: this advice changes no contents.
    unsafe { advise(range, if allowed { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE }) };
}

/// Faults `range` in with one call, which is cheaper than page by page. Needs Linux 5.14.
pub fn populate(range: Range<usize>) {
    const MADV_POPULATE_WRITE: c_int = 23;
    // SAFETY: this advice changes no contents.
    unsafe { advise(range, MADV_POPULATE_WRITE) };
}

/// Backs the aligned `HUGE_PAGE` at `start` with a huge page, if the kernel has one. The advice is
/// taken back at once, so the mapping stays whole and khugepaged cannot refill what we purge.
///
/// # Safety
/// The whole range must be ours, unused and zero.
pub unsafe fn fault_huge_page(start: usize, used_before: bool) {
    let range = start..start + HUGE_PAGE;
    if used_before {
        // An empty page table would force small pages; releasing all that it covers drops it.
        // SAFETY: the caller's promise.
        unsafe { release(range.clone()) };
    }
    allow_huge_pages(range.clone(), true);
    // SAFETY: the caller's promise.
    unsafe { (start as *mut u8).write_volatile(0) };
    allow_huge_pages(range, false);
}

/// # Safety
/// As for that advice.
unsafe fn advise(range: Range<usize>, advice: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_madvise, [range.start, range.len(), advice as usize]) }.is_ok()
}

/// The program break, from the kernel: libc's cached copy misses raw calls.
pub fn current_break() -> Option<usize> {
    // SAFETY: an impossible address only asks.
    unsafe { call(libc::SYS_brk, [0]) }.ok()
}

/// Moves the break if it is at `from`, and says whether it did.
///
/// # Safety
/// We must be the process's `malloc`; when lowering, the pages given up must be ours and unused.
pub unsafe fn move_break(from: usize, to: usize) -> bool {
    if current_break() != Some(from) {
        return false;
    }
    #[cfg(all(target_env = "gnu", not(any(test, fuzzing))))]
    {
        // glibc caches the break, so it has to make the change. This alias escapes wrappers.
        unsafe extern "C" {
            fn __sbrk(increment: isize) -> usize;
        }
        // SAFETY: the caller's promise.
        preserving_errno(|| unsafe {
            __sbrk(0) == from && __sbrk(to.wrapping_sub(from) as isize) == from
        })
    }
    // musl's `sbrk` refuses every change, and caches nothing.
    #[cfg(not(all(target_env = "gnu", not(any(test, fuzzing)))))]
    // SAFETY: the caller's promise.
    unsafe {
        call(libc::SYS_brk, [to]) == Ok(to)
    }
}

pub fn set_errno(value: c_int) {
    // SAFETY: libc returns this thread's own variable.
    unsafe { *libc::__errno_location() = value };
}

pub fn preserving_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: libc returns this thread's own variable.
    let saved = unsafe { *libc::__errno_location() };
    let result = action();
    set_errno(saved);
    result
}

/// Sleeps while `word` holds `expected`, for at most `milliseconds`, which is below 1,000.
pub fn wait(word: &AtomicU32, expected: u32, milliseconds: u32) {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: i64::from(milliseconds) * 1_000_000 };
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let (word, timeout) = (word.as_ptr() as usize, &raw const timeout as usize);
    // SAFETY: both addresses outlive the call. Waking early is always allowed.
    let _ = unsafe { call(libc::SYS_futex, [word, operation, expected as usize, timeout]) };
}

pub fn wake_one(word: &AtomicU32) {
    let operation = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: waking reads no memory. A sleeper that is missed times out.
    let _ = unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation, 1]) };
}

/// Whether the four bytes at `address` are readable and not zero. The kernel compares them, so a
/// page that the program has protected or unmapped cannot crash us. No waiter is woken or moved.
pub fn holds_data(address: usize) -> bool {
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the call only reads, and checks the address.
    unsafe { call(libc::SYS_futex, [address, operation, 0, 0, address, 0]) == Err(libc::EAGAIN) }
}

pub fn process_id() -> usize {
    // SAFETY: no arguments.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0)
}

/// Equals the process's own for its first thread.
pub fn thread_id() -> usize {
    // SAFETY: no arguments.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0)
}

/// Passes each line of a file to `visit`. A line that does not fit `buffer` is left out.
pub fn read_lines(path: &CStr, buffer: &mut [u8], mut visit: impl FnMut(&[u8])) -> bool {
    let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags];
    // SAFETY: the path is terminated.
    let Ok(file) = (unsafe { call(libc::SYS_openat, arguments) }) else { return false };
    let (mut filled, mut overlong) = (0, false);
    loop {
        let space = &mut buffer[filled..];
        // SAFETY: the kernel writes within `space`.
        match unsafe { call(libc::SYS_read, [file, space.as_mut_ptr() as usize, space.len()]) } {
            Err(libc::EINTR) => continue,
            Ok(0) | Err(_) => break,
            Ok(count) => filled += count,
        }
        while let Some(end) = buffer[..filled].iter().position(|&byte| byte == b'\n') {
            if !core::mem::take(&mut overlong) {
                visit(&buffer[..end]);
            }
            buffer.copy_within(end + 1..filled, 0);
            filled -= end + 1;
        }
        if filled == buffer.len() {
            (filled, overlong) = (0, true);
        }
    }
    if filled > 0 && !overlong {
        visit(&buffer[..filled]);
    }
    // SAFETY: our own descriptor.
    let _ = unsafe { call(libc::SYS_close, [file]) };
    true
}
