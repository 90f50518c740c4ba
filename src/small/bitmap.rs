//! The lock-free protocol on one slab word: 64 slots, free if set in either of two bitmaps.
//!
//! Only the owning thread writes `local`, so it needs no read-modify-write. Other threads set bits
//! in `remote`, and the owner moves them over under the heap's lock. Every free tests both, or a
//! remote free followed by a local one would pass.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{Acquire, Relaxed, Release};

/// Takes the lowest free slot of the word under a cursor, and returns the word as it was.
#[inline(always)]
pub fn take_lowest(local: &AtomicU64) -> Option<u64> {
    let bits = local.load(Relaxed);
    (bits != 0).then(|| {
        local.store(bits & (bits - 1), Relaxed);
        bits
    })
}

/// The word of `local`, if nothing has been freed there since `take_lowest` returned `before`.
/// `remote` is asked for its twin only once `local` is known to hold what that left.
#[inline(always)]
pub fn unchanged_since<'a>(
    local: &'a AtomicU64,
    before: u64,
    remote: impl FnOnce() -> &'a AtomicU64,
) -> Option<Word<'a>> {
    (local.load(Relaxed) == before & before.wrapping_sub(1))
        .then(|| Word { local, remote: remote() })
        .filter(|word| word.remote.load(Relaxed) == 0)
}

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub local: &'a AtomicU64,
    pub remote: &'a AtomicU64,
}

impl Word<'_> {
    /// The local bits as they would be with `bit` freed, or `None` if it is free already.
    #[inline(always)]
    pub fn with_freed(self, bit: u64) -> Option<u64> {
        let local = self.local.load(Relaxed);
        ((local | self.remote.load(Relaxed)) & bit == 0).then_some(local | bit)
    }

    /// Completes the owner's free. This must be its last access to the slab: another thread that
    /// now sees every slot free may release it. Pairs with `free_bits`.
    #[inline(always)]
    pub fn commit(self, local: u64) {
        self.local.store(local, Release);
    }

    /// Frees `bit` for another thread, or returns false if it was free. The local test comes first,
    /// because afterwards the bit may have been merged. Pairs with `merge` and `free_bits`.
    #[inline(always)]
    pub fn free_remotely(self, bit: u64) -> bool {
        self.local.load(Relaxed) & bit == 0 && self.remote.fetch_or(bit, Release) & bit == 0
    }

    /// Moves the remote bits to the local word and returns them, or fails with the bits that racing
    /// threads both freed. For the owner, under the lock.
    #[inline]
    pub fn merge(self) -> Result<u64, u64> {
        if self.remote.load(Relaxed) == 0 {
            return Ok(0);
        }
        let (remote, local) = (self.remote.swap(0, Acquire), self.local.load(Relaxed));
        self.local.store(local | remote, Relaxed);
        if local & remote == 0 { Ok(remote) } else { Err(local & remote) }
    }

    /// The free slots. Under the lock, and outside a current slab, they stay free.
    #[inline(always)]
    pub fn free_bits(self) -> u64 {
        self.local.load(Acquire) | self.remote_bits()
    }

    /// Slots that stay free under the lock even in a current slab.
    #[inline(always)]
    pub fn remote_bits(self) -> u64 {
        self.remote.load(Acquire)
    }
}
