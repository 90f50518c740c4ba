//! Takes the cursors from a thread that is not running, so that their slabs' free pages can go.

use super::cursor::SizeClass;
use super::heap::{Locked, SmallHeap};
use super::settle::Look;
use super::slab::Slab;
use crate::pages::custody::Guarded;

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
        let cursors = &self.cursors;
        let Some((_loan, kept)) = cursors.latch.borrow(&self.custody.thread, || cursors.exhaust())
        else {
            return;
        };
        for (index, class) in self.classes.iter().enumerate() {
            if let Some(span) = class.current.get().filter(|_| Some(SizeClass::at(index)) != kept) {
                self.leave(Slab(span));
                self.settle(Slab(span), Look::Thorough);
            }
        }
        self.give_up_spares();
    }
}
