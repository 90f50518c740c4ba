//! How another process finds us: by searching writable file mappings for the anchor's first bytes.
//! That works for a static or stripped program, a deleted library and a container alike.

use core::sync::atomic::AtomicUsize;

use crate::accounts::listing;
use crate::debug::{record, scratch};
use crate::heap::census::{self, Roots};
use crate::large::Extent;
use crate::pages::chunk::Chunk;
use crate::pages::span::Span;

/// `magic`, `own_address` and `version` keep their places in every version.
#[repr(C)]
pub struct Anchor {
    pub magic: [u8; 16],
    /// Tells the anchor from a copy of its bytes.
    pub own_address: *const Anchor,
    /// Padded with zeros.
    pub version: [u8; 24],
    /// Tells apart builds of one version whose records differ in size.
    pub layout: usize,
    pub roots: *const Roots,
    pub scratch: *const [[AtomicUsize; 2]; scratch::CHUNK_LIMIT],
    pub record: *const AtomicUsize,
    /// The head of the purpose-built allocators' listing.
    pub allocators: *const usize,
    /// Keeps the anchor in writable data, of which a program has far less than of constants.
    writable: AtomicUsize,
}

// SAFETY: it is never written.
unsafe impl Sync for Anchor {}

pub static ANCHOR: Anchor = Anchor {
    magic: *b"tidemalloc here\xa5",
    own_address: &raw const ANCHOR,
    version: {
        let (mut padded, text) = ([0; 24], env!("CARGO_PKG_VERSION").as_bytes());
        padded.split_at_mut(text.len()).0.copy_from_slice(text);
        padded
    },
    layout: size_of::<Chunk>() << 40
        | size_of::<Span>() << 30
        | size_of::<Extent>() << 20
        | size_of::<Roots>() << 10
        | size_of::<Anchor>(),
    roots: &raw const census::ROOTS,
    scratch: &raw const scratch::CHUNKS,
    record: &raw const record::ADDRESS,
    allocators: (&raw const listing::FIRST).cast(),
    writable: AtomicUsize::new(0),
};
