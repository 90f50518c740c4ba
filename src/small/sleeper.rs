//! Takes the cursors from a thread that is not running, so that their slabs' free pages can go.

use super::cursor::SizeClass;
use super::heap::{Locked, SmallHeap};
use super::settle::Look;
use super::slab::Slab;
use crate::pages::custody::Guarded;
use crate::sys::latch::Loan;

impl SmallHeap {
    /// Whether `relieve` would have work. A hint.
    pub fn has_cursors_to_spare(&self) -> bool {
        self.active.get().count_ones() > 1
    }

    pub fn relieve(&'static self) {
        if let Some(heap) = self.has_cursors_to_spare().then(|| self.try_lock()).flatten() {
            heap.take_cursors();
        }
    }
}

impl Locked {
    /// Drops every cursor but the one that the thread may have been stopped in, if it is stopped.
    /// Their slabs stay open, since it may also have been stopped in a free.
    pub(super) fn take_cursors(&self) {
        let Some((_loan, kept)) = self.stop_cursors() else { return };
        for (index, class) in self.classes.iter().enumerate() {
            if let Some(span) = class.current.get().filter(|_| Some(SizeClass::at(index)) != kept) {
                self.leave(Slab(span));
                self.settle(Slab(span), Look::Thorough);
            }
        }
        self.give_up_spares();
    }

    /// The thread names a cursor and then loads its word; we exhaust the words and then read the
    /// name. So even if it runs, it can get a slot only from the class returned.
    fn stop_cursors(&self) -> Option<(Loan<'_>, Option<SizeClass>)> {
        let loan = self.cursors.latch.borrow(&self.custody.thread)?;
        self.cursors.exhaust();
        loan.synchronise()?;
        let kept = self.cursors.latest_class();
        // Shows what it took from the classes that it named before.
        loan.synchronise()?;
        Some((loan, kept))
    }
}
