//! Lets one thread borrow what another uses with no lock, while that other thread is not running.
//!
//! The owner marks its use with plain stores and pays for no barrier. The borrower gets its barrier
//! from the scheduler: a thread whose CPU clock stands still has been switched out, so all its stores
//! are visible, and it will see ours when it resumes. It may have stopped at any instruction, as if
//! for a signal. `membarrier` would also reach running threads, but sandboxes forbid it, and
//! registering for it stalls a threaded process for milliseconds.
//!
//! A clock can also stand still over running code: while a kernel before 6.14 deducts stolen time
//! that it learnt of late, or while a `vfork` child uses the thread's heap. So a borrower relies on
//! the barrier alone, never on the owner's staying where it is. In those cases the barrier is only
//! the time that the system calls take, in which a store has to leave its core.

use super::field::Field;
use super::syscall;
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, compiler_fence, fence};

/// The CPU clock of one thread, or of none. A lock that borrowers hold guards it.
pub struct ThreadClock {
    clock: Field<u32>,
    generation: Field<u32>,
}

/// The forks that lie between the first process and this one.
static GENERATION: Field<u32> = Field::zero();

/// For a forked child, in which the parent's thread numbers may come to mean other threads.
pub fn forget_clocks() {
    GENERATION.update(|generation| generation.wrapping_add(1));
}

impl ThreadClock {
    pub fn follow_caller(&self) {
        let mut clock = 0;
        // SAFETY: the thread exists, and `clock` is writable. A failure leaves it as none.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) };
        self.clock.set(clock as u32);
        self.generation.set(GENERATION.get());
    }

    pub fn follow_nobody(&self) {
        self.clock.set(0);
    }

    /// Nanoseconds that the thread has run, if it still exists.
    pub fn read(&self) -> Option<u64> {
        let clock = self.clock.get() as libc::clockid_t;
        (clock != 0 && self.generation.get() == GENERATION.get()).then(|| nanoseconds(clock))?
    }

    /// The reading, if the clock stands still.
    fn read_if_still(&self) -> Option<u64> {
        let own = || nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
        let (reading, own_before) = (self.read()?, own()?);
        // Where CPU clocks are coarse, ours stands still too, and proves nothing.
        (self.read()? == reading && own()? != own_before).then_some(reading)
    }
}

fn nanoseconds(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes only `time`.
    unsafe { syscall::call(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) }
        .ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Zero bytes are a latch that nobody holds.
pub struct Latch {
    is_used: Field<bool>,
    is_borrowed: AtomicBool,
}

pub struct Use<'a>(&'a Latch);

pub struct Loan<'a> {
    latch: &'a Latch,
    owner: &'a ThreadClock,
    reading: u64,
}

impl Latch {
    pub const fn new() -> Self {
        Self { is_used: Field::zero(), is_borrowed: AtomicBool::new(false) }
    }

    /// For the owner, who must not nest uses. `None` while there is a loan.
    #[inline(always)]
    pub fn try_use(&self) -> Option<Use<'_>> {
        self.is_used.set(true);
        compiler_fence(SeqCst);
        Some(Use(self)).filter(|_| !self.is_borrowed.load(Acquire))
    }

    /// Borrows from the thread of `owner`, if it is stopped outside a use. Callers take turns by a
    /// lock.
    pub fn borrow<'a>(&'a self, owner: &'a ThreadClock) -> Option<Loan<'a>> {
        if self.is_used.get() {
            return None;
        }
        let loan = Loan { latch: self, owner, reading: owner.read_if_still()? };
        self.is_borrowed.store(true, Release);
        // The first barrier shows a use that missed the loan, and the second all that it wrote.
        (0..2).all(|_| loan.synchronise().is_some() && !self.is_used.get()).then_some(loan)
    }
}

impl Loan<'_> {
    /// A full barrier in both threads. `None` if the owner has run since the loan began.
    #[must_use]
    pub fn synchronise(&self) -> Option<()> {
        fence(SeqCst);
        let reading = self.owner.read();
        fence(SeqCst);
        (reading == Some(self.reading)).then_some(())
    }
}

impl Drop for Use<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.is_used.set(false);
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.latch.is_borrowed.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn no_clock() -> ThreadClock {
        ThreadClock { clock: Field::zero(), generation: Field::zero() }
    }

    #[test]
    fn a_loan_excludes_the_owner() {
        const LOANS: u64 = 2000;
        let latch = Latch::new();
        let (clock, done) = (no_clock(), AtomicBool::new(false));
        let count = Field::<u64>::zero();
        let add_slowly = || {
            let seen = count.get();
            std::thread::yield_now();
            count.set(seen + 1);
        };
        let uses = std::thread::scope(|scope| {
            let owner = scope.spawn(|| {
                clock.follow_caller();
                let mut uses = 0;
                while !done.load(Acquire) {
                    uses += latch.try_use().map_or(0, |_use| (add_slowly(), 1).1);
                    if uses % 4 == 0 {
                        std::thread::sleep(core::time::Duration::from_micros(20));
                    }
                }
                uses
            });
            let loans = core::iter::repeat_with(|| latch.borrow(&clock)).flatten();
            loans.take(LOANS as usize).for_each(|_loan| add_slowly());
            done.store(true, Release);
            owner.join().unwrap()
        });
        assert_eq!(count.get(), uses + LOANS);
    }

    #[test]
    fn a_running_thread_lends_nothing() {
        let latch = Latch::new();
        let clock = no_clock();
        assert!(latch.borrow(&clock).is_none());
        clock.follow_caller();
        assert!(latch.borrow(&clock).is_none() && latch.try_use().is_some());
    }
}
