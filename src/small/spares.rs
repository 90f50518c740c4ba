//! A heap's empty slabs, which it trades with the page heap several at a time.

use super::heap::{Class, Locked};
use super::slab::Slab;
use crate::pages::chunk::{GRANULE, granule_of};
use crate::pages::custody::Guarded;
use crate::pages::page_heap::{self, Wanted};
use crate::tuning::{DENSE_SLABS, LATER_DENSE_SLABS, SPARE_SLABS};

impl Locked {
    /// A slab for `class`, yet to be formatted.
    pub(super) fn empty_slab(&self, class: &Class) -> Option<Slab> {
        if self.spares.first().is_none() {
            self.restock(class.slabs.get())?;
        }
        let spare = self.spares.first()?;
        self.spares.remove(spare);
        self.spare_count.update(|count| count - 1);
        Some(Slab(spare))
    }

    /// A class that has `filled` many slabs is expected to fill several more.
    fn restock(&self, filled: u32) -> Option<()> {
        let dense_from = if self.is_among_first.get() { DENSE_SLABS } else { LATER_DENSE_SLABS };
        let wanted = Wanted::Granules((filled as usize / 2).clamp(1, SPARE_SLABS));
        let (chunk, range) = page_heap::take(wanted, filled >= dense_from)?;
        for start in range.step_by(GRANULE) {
            let span = chunk.span(granule_of(start));
            span.extent.set(0);
            self.holdings().adopt(span);
            self.spares.push_back(span);
            self.spare_count.update(|count| count + 1);
        }
        Some(())
    }

    /// Takes a slab that has been cleared.
    pub(super) fn put_aside(&self, slab: Slab) {
        if self.spare_count.get() == SPARE_SLABS {
            self.give_up_spares();
        }
        self.spares.push_front(slab.0);
        self.spare_count.update(|count| count + 1);
        if self.abandoned.get() {
            self.give_up_spares();
        }
    }

    pub(super) fn give_up_spares(&self) {
        if self.spare_count.get() != 0 {
            let next = || self.spares.first().inspect(|spare| self.spares.remove(spare));
            self.holdings().give_back(core::iter::from_fn(next));
            self.spare_count.set(0);
        }
    }
}
