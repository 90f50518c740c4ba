//! A sparse map from each GiB of address space to a leaf of records. Reading takes no lock; the
//! owner serialises writers. Hashing the GiB keeps the root small for any address width.

use super::metadata;
use crate::sys::field::{Field, Link, Zeroed};

/// The address space that one leaf describes.
pub const LEAF_BYTES: usize = 1 << 30;
const BUCKETS: usize = 32;

#[repr(C)]
struct Node<L> {
    leaf: L,
    /// These come last, to share a page with the record that is made next.
    key: Field<usize>,
    next: Link<Node<L>>,
}

// SAFETY: fields, links and a zeroed leaf.
unsafe impl<L: Zeroed> Zeroed for Node<L> {}

pub struct AddressMap<L> {
    buckets: [Link<Node<L>>; BUCKETS],
    spares: Link<Node<L>>,
}

impl<L: Zeroed> AddressMap<L> {
    pub const fn new() -> Self {
        Self { buckets: [const { Link::none() }; BUCKETS], spares: Link::none() }
    }

    #[inline]
    pub fn get(&self, address: usize) -> Option<&'static L> {
        let key = address / LEAF_BYTES;
        let mut node = self.buckets[key % BUCKETS].get()?;
        while node.key.get() != key {
            node = node.next.get()?;
        }
        Some(&node.leaf)
    }

    /// Makes sure that `ensure` can make `count` leaves without failing.
    pub fn reserve(&self, count: usize) -> Option<()> {
        let spares = core::iter::successors(self.spares.get(), |node| node.next.get());
        for _ in spares.take(count).count()..count {
            let node: &Node<L> = metadata::allocate()?;
            node.next.set(self.spares.get());
            self.spares.set(Some(node));
        }
        Some(())
    }

    pub fn ensure(&self, address: usize) -> Option<&'static L> {
        self.get(address).or_else(|| {
            self.reserve(1)?;
            let (node, key) = (self.spares.get()?, address / LEAF_BYTES);
            self.spares.set(node.next.get());
            node.key.set(key);
            node.next.set(self.buckets[key % BUCKETS].get());
            self.buckets[key % BUCKETS].set(Some(node));
            Some(&node.leaf)
        })
    }
}
