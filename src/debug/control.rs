//! Starting and ending the diagnostics, and what the program may ask of them.

use alloc::format;
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::{fmt, ptr};

use super::format::{Amount, Error, flag};
use super::kernel::File;
use super::record::{self, StackId};
use super::registers::Start;
use super::settings::{ALL, DEFAULT_INTERVAL, INTERVAL_LIMIT, SETTINGS};
use super::stats::{self, Format};
use super::text::{Bytes, Reason};
use super::threads::{self, Position};
use super::tracker::{self, Tracker};
use super::{guard, proc, sampling, unwind};
use crate::heap::thread;
use crate::options;
use crate::sys::os;
use crate::sys::report::warn;

/// Whether allocation must go through the hooks.
#[inline(always)]
pub fn is_on() -> bool {
    SETTINGS.on.get()
}

/// Starts what the options ask for, and says whether this call did so. It may run inside `malloc`.
#[inline]
pub fn begin() -> bool {
    let wanted = SETTINGS.profile.get() != 0 || SETTINGS.leaks.get() || SETTINGS.finds_errors();
    (wanted && !is_on()).then(switch_on).is_some()
}

#[cold]
fn switch_on() {
    let (profile, guard) = (SETTINGS.profile.get(), SETTINGS.guard.get());
    SETTINGS.directory();
    if SETTINGS.leaks.get() || SETTINGS.check.get() || profile == ALL || guard == ALL {
        SETTINGS.tracks_all.set(true);
        thread::switch_off_fast_paths();
    } else {
        SETTINGS.profiling.set(profile);
    }
    if SETTINGS.check.get() {
        // Every page that is reused gets filled, so each purge would soon be paid for in faults.
        options::PURGE_OFF.set(true);
    }
    SETTINGS.on.set(true);
    if SETTINGS.leaks.get() {
        threads::watch_exits();
    }
    if guard != 0 {
        guard::watch_faults();
    }
    // Even a process that never allocates leaves a record, to show that it ran on us.
    if SETTINGS.keeps_file() {
        tracker::with(|_| ());
    }
}

/// Says whether the forms of `new` and `delete` can be told apart.
pub fn check_forms(possible: bool) {
    SETTINGS.allows_mismatch.update(|allowed| allowed || !possible);
}

/// Stores `words` at `place`, which the loader may have made read-only, and says whether it could.
///
/// # Safety
/// The program must work with those words there.
pub unsafe fn overwrite(place: *const usize, words: &[usize]) -> bool {
    let (start, page, mut is_writable) = (place as usize, os::page_size(), None);
    let _ = proc::each_mapping(proc::own(), |mapping| {
        is_writable = mapping.range.contains(&start).then_some(mapping.writable);
        is_writable.is_none()
    });
    let pages = os::align_down(start, page)..os::align_up(start + size_of_val(words), page);
    // SAFETY: the caller's promise; the pages get their protection back.
    unsafe {
        if is_writable.is_none() || !os::protect(pages.clone(), libc::PROT_READ | libc::PROT_WRITE)
        {
            return false;
        }
        place.cast_mut().copy_from(words.as_ptr(), words.len());
        is_writable == Some(true) || os::protect(pages, libc::PROT_READ)
    }
}

/// A copy of standard error, which many programs close as they exit, and its device and inode.
static STATS_OUTPUT: spin::Once<(File, [u64; 2])> = spin::Once::new();

/// Arranges the work that is due at exit. For the library's constructor: it may allocate.
#[inline]
pub fn watch_exit() {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            owner: *mut c_void,
        ) -> c_int;
    }
    if SETTINGS.stats.get() {
        // Above the numbers that shells and programs pick for themselves.
        if let Ok(output) =
            File::standard_error(200).and_then(|it| it.identity().map(|identity| (it, identity)))
        {
            STATS_OUTPUT.call_once(|| output);
        }
    }
    if SETTINGS.keeps_file() || SETTINGS.tracks_all.get() || SETTINGS.stats.get() {
        // Registered this early and with no owner, it runs after the destructors of every library.
        // SAFETY: only the process's `malloc` gets here, and that is never unloaded.
        unsafe { __cxa_atexit(at_exit, ptr::null_mut(), ptr::null_mut()) };
    }
}

fn print_stats() {
    let printed = stats::own().and_then(|report| {
        let text = format!("tidemalloc: at exit\n{}", report.render(Format::Text));
        match STATS_OUTPUT.get().filter(|(copy, then)| copy.identity() == Ok(*then)) {
            Some((copy, _)) => copy.write(text.as_bytes()),
            None => File::standard_error(0)?.write(text.as_bytes()),
        }
    });
    if let Err(cause) = printed {
        warn(format_args!("cannot print the statistics: {}", Reason(cause)));
    }
}

extern "C" fn at_exit(_: *mut c_void) {
    Position::of_caller(end);
}

#[inline(never)]
fn end(caller: Position) {
    if SETTINGS.stats.get() {
        print_stats();
    }
    // The frames of `exit` have gaps that still show what `main` held.
    let stack_pointer = SETTINGS
        .leaks
        .get()
        .then(unwind::stack_after_main)
        .flatten()
        .unwrap_or(caller.stack_pointer);
    let caller = Position { stack_pointer, ..caller };
    if SETTINGS.keeps_file() || SETTINGS.tracks_all.get() {
        tracker::with(|tracker| {
            if SETTINGS.finds_errors() {
                tracker.verify_all(StackId::default());
            }
            if SETTINGS.leaks.get() {
                tracker.report_leaks(0, caller);
            }
            tracker.record.header().flags |= flag::EXITED;
        });
    }
}

impl Tracker {
    fn report_leaks(&mut self, since: u32, caller: Position) -> Option<Amount> {
        let scan = self.scan_for_leaks(since, caller);
        let lost = scan
            .inspect_err(|&cause| warn(format_args!("cannot search for leaks: {}", Reason(cause))))
            .ok()?;
        if let Some(path) =
            self.record.path().filter(|_| lost.weight > 0 && !SETTINGS.supervised.get())
        {
            warn(format_args!(
                "{} leaked; for the stacks, run: tidemalloc report {path:?}",
                Bytes(lost.bytes)
            ));
        }
        Some(lost)
    }
}

/// Marks this moment for `leaks_since`.
pub fn checkpoint() -> usize {
    if !is_on() || !SETTINGS.leaks.get() {
        return 0;
    }
    tracker::with(|tracker| {
        tracker.checkpoints += 1;
        tracker.checkpoints as usize
    })
}

/// Records what has been left since `checkpoint`, and counts the blocks that are unreachable.
#[inline(always)]
pub fn leaks_since(checkpoint: usize) -> Option<u64> {
    #[inline(never)]
    fn scan(checkpoint: usize, caller: Position) -> Option<u64> {
        if !is_on() || !SETTINGS.leaks.get() {
            warn(format_args!("tide_leaks_since needs `tidemalloc leaks` or TIDEMALLOC_LEAKS=on"));
            return None;
        }
        tracker::with(|tracker| {
            if !(1..=tracker.checkpoints as usize).contains(&checkpoint) {
                warn(format_args!(
                    "tide_leaks_since({checkpoint}): that did not come from tide_checkpoint"
                ));
                return None;
            }
            tracker.report_leaks(checkpoint as u32, caller).map(Amount::blocks)
        })
    }
    Position::of_caller(|caller| scan(checkpoint, caller))
}

/// Starts or resumes sampling; 0 picks the default interval. False if the interval is too large.
pub fn start_profile(interval: usize) -> bool {
    let interval = if interval == 0 { DEFAULT_INTERVAL } else { interval };
    if interval > INTERVAL_LIMIT {
        return false;
    }
    tracker::with(|tracker| {
        let header = tracker.record.header();
        header.flags |= flag::PROFILE;
        if !SETTINGS.tracks_all.get() {
            header.interval = interval as u64;
        }
    });
    if !SETTINGS.tracks_all.get() {
        SETTINGS.profiling.set(interval);
        SETTINGS.on.set(true);
        sampling::meter_all();
    }
    true
}

/// Stops sampling. Blocks that were sampled still leave the profile when they are freed.
pub fn stop_profile() {
    SETTINGS.profiling.set(0);
}

/// Runs `action` if this process has a profile.
fn with_profile<R>(action: impl FnOnce(&mut Tracker) -> R) -> Option<R> {
    (record::ADDRESS.load(Relaxed) != 0).then_some(())?;
    tracker::with(|tracker| {
        (tracker.record.header().flags & flag::PROFILE != 0).then(|| action(tracker))
    })
}

/// Copies the record to a new file. The error is an `errno` value.
pub fn save_profile(path: &CStr) -> Result<(), c_int> {
    let saved = with_profile(|tracker| tracker.record.copy_to(&record::create(path)?, 0));
    saved.unwrap_or(Err(libc::ENODATA))
}

/// Saves the profile the first time that an allocation fails under a memory limit.
#[inline]
pub fn allocation_failed() {
    if is_on() && options::LIMIT.get() != 0 {
        save_at_limit();
    }
}

#[cold]
fn save_at_limit() {
    with_profile(|tracker| {
        if !core::mem::replace(&mut tracker.met_limit, true)
            && let Some(path) = tracker.record.save_in(SETTINGS.directory(), flag::AT_LIMIT)
            && !SETTINGS.supervised.get()
        {
            warn(format_args!(
                "the memory limit was reached; to see why, run: tidemalloc report {path:?}"
            ));
        }
    });
}

/// Whether `tidemalloc check` is watching.
#[inline]
pub fn is_checking() -> bool {
    is_on() && SETTINGS.check.get()
}

/// Aborts with `message`, as a `check` error with the caller's stack if that is on.
#[cold]
pub fn report_misuse(message: fmt::Arguments) -> ! {
    if is_checking() {
        tracker::with_stack(&Start::here(), unwind::Lane::Other, |tracker, stack| {
            tracker.fail(message, Error { detected: stack.0, ..Error::default() })
        })
    }
    crate::sys::report::fatal(message)
}
