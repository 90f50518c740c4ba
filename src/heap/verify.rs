//! Checks every structure's invariants. Other threads may run meanwhile.

use super::registry::HEAPS;
use crate::large;
use crate::pages::{lookup, page_heap};
use crate::small::nursery;

/// Says what is wrong, if anything.
pub fn verify() -> Result<(), &'static str> {
    page_heap::verify()?;
    large::verify()?;
    nursery::verify()?;
    HEAPS.iter().try_for_each(|heap| {
        heap.small.verify()?;
        // The chunks are listed only under the heap's lock, since it may take a new one until then.
        heap.medium.verify(core::iter::once_with(lookup::spans).flatten())
    })
}
