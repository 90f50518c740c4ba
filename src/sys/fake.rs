//! The kernel and the clock, as tests and the fuzzer see them.
//!
//! Calls reach the real kernel, so memory is real. On the way they can be refused, held to a larger
//! page size, or served from a simulated break. The clock stands still until a test moves it.

use super::field::{Field, Link};
use super::os::{self, align_up};
use super::syscall;
use core::ffi::{c_int, c_long};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Call {
    Map,
    Unmap,
    Remap,
    /// `MADV_DONTNEED`.
    Release,
    /// Any other advice.
    Advise,
    Break,
    Futex,
}

impl Call {
    pub const ALL: [Self; 7] = {
        use Call::*;
        [Map, Unmap, Remap, Release, Advise, Break, Futex]
    };

    fn of(number: c_long, arguments: &[usize]) -> Option<Self> {
        Some(match number {
            libc::SYS_mmap => Self::Map,
            libc::SYS_munmap => Self::Unmap,
            libc::SYS_mremap => Self::Remap,
            libc::SYS_madvise if arguments[2] == libc::MADV_DONTNEED as usize => Self::Release,
            libc::SYS_madvise => Self::Advise,
            libc::SYS_brk => Self::Break,
            libc::SYS_futex => Self::Futex,
            _ => return None,
        })
    }
}

struct Schedule {
    made: AtomicUsize,
    /// The numbers of the calls to refuse.
    first: Field<usize>,
    end: Field<usize>,
}

static SCHEDULES: [Schedule; Call::ALL.len()] =
    [const { Schedule { made: AtomicUsize::new(0), first: Field::zero(), end: Field::zero() } };
        Call::ALL.len()];
static REFUSALS: AtomicUsize = AtomicUsize::new(0);
static BREAK: Field<usize> = Field::zero();
static BREAK_END: Field<usize> = Field::zero();
static MILLISECONDS: AtomicU64 = AtomicU64::new(1_000_000);

/// Runs after every call that concerns memory, while its caller still holds its locks.
pub static AFTER_CALL: Link<fn()> = Link::none();

pub fn now() -> u64 {
    MILLISECONDS.load(Relaxed)
}

pub fn pass_time(milliseconds: u64) {
    MILLISECONDS.fetch_add(milliseconds, Relaxed);
}

/// Calls of this kind so far, refused or not.
pub fn made(kind: Call) -> usize {
    SCHEDULES[kind as usize].made.load(Relaxed)
}

/// Refuses those `calls` of this kind, where the next one is number 0, and no others.
pub fn refuse(kind: Call, calls: Range<usize>) {
    let schedule = &SCHEDULES[kind as usize];
    schedule.first.set(made(kind).saturating_add(calls.start));
    schedule.end.set(made(kind).saturating_add(calls.end));
}

pub fn refusals() -> usize {
    REFUSALS.load(Relaxed)
}

/// Must come before the heap's first use, and be a multiple of the real size.
pub fn set_page_size(bytes: usize) {
    assert!(bytes.is_multiple_of(os::page_size()));
    os::PAGE_SIZE.set(bytes);
}

/// Starts a break `offset` bytes into a huge page, which a mapping blocks `room` bytes later.
pub fn simulate_break(offset: usize, room: usize) {
    let start = reserve(offset + room + os::HUGE_PAGE, os::HUGE_PAGE) + offset;
    BREAK.set(start);
    BREAK_END.set(start + room);
}

/// Moves the break as another user of `sbrk` would, or only reads it.
pub fn shift_break(bytes: usize) -> usize {
    move_break(BREAK.get() + bytes)
}

/// # Safety
/// As for [`syscall::call`].
pub unsafe fn call<const COUNT: usize>(
    number: c_long,
    arguments: [usize; COUNT],
) -> Result<usize, c_int> {
    // SAFETY: the caller's promise.
    let real = || unsafe { syscall::call(number, arguments) };
    let arguments = &arguments[..];
    let Some(kind) = Call::of(number, arguments) else { return real() };
    if !matches!(kind, Call::Break | Call::Futex) {
        let (start, length) = (arguments[0], arguments[1]);
        assert!(
            (start | length).is_multiple_of(os::page_size()) && (length as isize) >= 0,
            "{kind:?} of {length:#x} bytes at {start:#x} is not of whole pages"
        );
    }
    let schedule = &SCHEDULES[kind as usize];
    if (schedule.first.get()..schedule.end.get()).contains(&schedule.made.fetch_add(1, Relaxed)) {
        REFUSALS.fetch_add(1, Relaxed);
        // `brk` has no error number: it answers with the break as it was.
        return if kind == Call::Break { Ok(BREAK.get()) } else { Err(libc::ENOMEM) };
    }
    let result = match kind {
        Call::Futex => return real(),
        Call::Break => Ok(move_break(arguments[0])),
        Call::Map | Call::Remap => real().map(|start| {
            let length = arguments[if kind == Call::Map { 1 } else { 2 }];
            assert!(length.is_multiple_of(os::page_size()));
            realign(start..start + length)
        }),
        // The kernel has no reason to refuse these for pages that are ours.
        Call::Unmap | Call::Release => Ok(real().expect("the pages are mapped")),
        Call::Advise => real(),
    };
    AFTER_CALL.get().inspect(|hook| hook());
    result
}

fn move_break(to: usize) -> usize {
    if to != 0 && to <= BREAK_END.get() {
        let [old, new] = [BREAK.get(), to].map(|end| align_up(end, os::page_size()));
        let protection = if new > old { libc::PROT_READ | libc::PROT_WRITE } else { 0 };
        if new != old {
            map(old.min(new), old.abs_diff(new), protection, libc::MAP_FIXED);
        }
        BREAK.set(to);
    }
    BREAK.get()
}

/// Moves a new mapping to a multiple of the imposed page size.
fn realign(range: Range<usize>) -> usize {
    if range.start.is_multiple_of(os::page_size()) {
        return range.start;
    }
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
    let target = reserve(range.len(), os::page_size());
    let arguments = [range.start, range.len(), range.len(), flags, target];
    // SAFETY: nobody knows either address yet.
    unsafe { syscall::call(libc::SYS_mremap, arguments) }.expect("room to move a mapping")
}

/// Inaccessible address space.
fn reserve(length: usize, alignment: usize) -> usize {
    let length = align_up(length, os::page_size());
    let mapped = map(0, length + alignment, libc::PROT_NONE, 0);
    let start = align_up(mapped, alignment);
    for surplus in [mapped..start, start + length..mapped + length + alignment] {
        // SAFETY: mapped just now. An empty range is refused, to no harm.
        let _ = unsafe { syscall::call(libc::SYS_munmap, [surplus.start, surplus.len()]) };
    }
    start
}

fn map(start: usize, length: usize, protection: c_int, flags: c_int) -> usize {
    let flags = (flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
    let arguments = [start, length, protection as usize, flags, usize::MAX, 0];
    // SAFETY: the only fixed mappings are within the simulated break's reservation.
    unsafe { syscall::call(libc::SYS_mmap, arguments) }.expect("address space for the fake")
}
