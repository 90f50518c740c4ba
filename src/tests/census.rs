//! A census takes no lock, so the heap may change between any two words that it reads.

use super::passes;
use crate::heap;
use crate::heap::census::{self, Memory, OwnMemory, ROOTS};
use crate::pages::chunk::GRANULE;
use crate::pages::lookup;
use crate::pages::span::{Kind, Span};
use crate::tuning::KIB;
use std::mem::{MaybeUninit, offset_of};

/// Makes the first nursery halfway through the copy of the record that it will get.
struct Interrupted(&'static Span);

impl Memory for Interrupted {
    fn read(&self, address: usize, buffer: &mut [MaybeUninit<u8>]) -> Option<()> {
        if address != std::ptr::from_ref(self.0) as usize || self.0.kind() != Kind::None {
            return OwnMemory.read(address, buffer);
        }
        let (before, after) = buffer.split_at_mut(offset_of!(Span, remote));
        OwnMemory.read(address, before)?;
        heap::allocate(16);
        OwnMemory.read(address + before.len(), after)
    }
}

#[test]
fn a_granule_becomes_a_nursery_while_it_is_read() {
    assert!(passes(|| {
        let region = lookup::span_at(heap::allocate(2 * KIB) as usize).unwrap();
        let next = region.chunk().span(region.range().end / GRANULE);
        let found = census::take(&Interrupted(next), &raw const ROOTS as usize, |_| ()).unwrap();
        assert_eq!((next.kind(), found.small_blocks), (Kind::Nursery, 1));
    }));
}
