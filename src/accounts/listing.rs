//! The list of live allocators, with their names.
//!
//! The forward links are whole after every store, so the list can be read from another process,
//! and in the child of a `fork` that caught a thread changing it.

use alloc::collections::BTreeMap;
use core::fmt;

use super::{Account, AllocatorUsage, Word};
use crate::heap::census::{Memory, read};
use crate::sys::lock::Lock;

/// The most accounts that an allocator has besides its first.
pub const MOST_PARTS: usize = 256;
/// How often a reader starts again, and how many dead or repeated entries it follows each time.
const PATIENCE: usize = 100;

/// The address of the newest entry.
pub(crate) static FIRST: Word = Word::new(0);
/// Guards the links. Holding it also keeps every listed allocator alive.
pub static LOCK: Lock<()> = Lock::new(());

/// Which member of the family an allocator is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Arena,
    DoubleFrame,
    DoubleStack,
    Pool,
    SharedPool,
    ClassPool,
    Buddy,
    CompactingHeap,
}

impl Member {
    pub const ALL: [Self; 8] = [
        Self::Arena,
        Self::DoubleFrame,
        Self::DoubleStack,
        Self::Pool,
        Self::SharedPool,
        Self::ClassPool,
        Self::Buddy,
        Self::CompactingHeap,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Arena => "arena",
            Self::DoubleFrame => "double frame",
            Self::DoubleStack => "double stack",
            Self::Pool => "pool",
            Self::SharedPool => "shared pool",
            Self::ClassPool => "class pool",
            Self::Buddy => "buddy",
            Self::CompactingHeap => "compacting heap",
        }
    }
}

/// Text without control characters, padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Name([u8; 64]);

impl Name {
    /// Keeps the whole characters that fit, with `?` for what cannot be printed.
    pub fn new(text: &[u8]) -> Self {
        let characters = text.utf8_chunks().flat_map(|chunk| {
            let valid = chunk.valid().chars().map(|c| if c.is_control() { '?' } else { c });
            valid.chain(chunk.invalid().first().map(|_| '?'))
        });
        let (mut bytes, mut length) = ([0; 64], 0);
        for character in characters {
            if length + character.len_utf8() >= bytes.len() {
                break;
            }
            length += character.encode_utf8(&mut bytes[length..]).len();
        }
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(self.bytes()).unwrap_or("?")
    }

    fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[repr(C)]
pub(crate) struct Entry {
    /// Tells an entry from whatever has taken its place.
    pub own_address: Word,
    pub next: Word,
    /// The address of the link that points here, or zero once the entry has left the list.
    pub link: Word,
    pub account: Word,
    pub member: usize,
    pub name: Name,
}

impl Account {
    pub(crate) fn entry(&self) -> &Entry {
        // SAFETY: `register` set the address, and the entry is freed with the account.
        unsafe { &*core::ptr::with_exposed_provenance(self.entry.get()) }
    }

    pub(crate) fn whole(&self) -> &Self {
        // SAFETY: the entry points to its allocator, which begins with an account.
        unsafe { &*core::ptr::with_exposed_provenance(self.entry().account.get()) }
    }
}

/// One live allocator.
pub struct Listed {
    pub member: Member,
    pub name: Name,
    pub usage: AllocatorUsage,
}

/// The allocators of a process whose [`FIRST`] is at `root`. Those that come or go meanwhile may
/// be left out.
pub fn take(memory: &impl Memory, root: usize) -> impl Iterator<Item = Listed> {
    let mut longest = BTreeMap::new();
    for _ in 0..PATIENCE {
        let mut found = BTreeMap::new();
        if walk(memory, root, &mut found).is_some() {
            return found.into_values();
        } else if found.len() > longest.len() {
            longest = found;
        }
    }
    longest.into_values()
}

/// An entry that has left the list still leads back into it, until its memory is used again.
fn walk(memory: &impl Memory, root: usize, found: &mut BTreeMap<usize, Listed>) -> Option<()> {
    let (mut address, mut detours) = (read::<usize>(memory, root)?, 0);
    while address != 0 {
        let entry: Entry = read(memory, address)?;
        (entry.own_address.get() == address && detours < PATIENCE).then_some(())?;
        let listed = (entry.link.get() != 0).then(|| describe(memory, &entry)).flatten();
        detours += usize::from(listed.is_none_or(|listed| found.insert(address, listed).is_some()));
        if entry.next.get() == 0 {
            // An entry that is only being made, where another was, leads nowhere too.
            let again: Entry = read(memory, address)?;
            (entry.link.get() != 0 && again.next.get() == 0).then_some(())?;
        }
        address = entry.next.get();
    }
    Some(())
}

fn describe(memory: &impl Memory, entry: &Entry) -> Option<Listed> {
    let (mut usage, mut part) = (AllocatorUsage::default(), entry.account.get());
    for _ in 0..=MOST_PARTS {
        let account: Account = read(memory, part)?;
        (account.entry.get() == entry.own_address.get()).then_some(())?;
        usage.include(&account);
        part = account.next.get();
        if part == 0 {
            break;
        }
    }
    let (member, name) = (*Member::ALL.get(entry.member)?, Name::new(entry.name.bytes()));
    Some(Listed { member, name, usage: usage.plausible() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::census::OwnMemory;

    #[test]
    fn an_entry_that_is_not_linked_yet_does_not_end_the_list() {
        let [own_address, next, link, account] = <[Word; 4]>::default();
        let entry = Entry { own_address, next, link, account, member: 0, name: Name::new(b"new") };
        let root = (&raw const entry).expose_provenance();
        entry.own_address.set(root);
        let found = walk(&OwnMemory, (&raw const root).expose_provenance(), &mut BTreeMap::new());
        assert!(found.is_none());
    }

    #[test]
    fn names_are_cut_between_characters_and_made_printable() {
        assert_eq!(Name::new(b"a\nb\x1b[0m\xff\"").to_string(), "a?b?[0m?\"");
        assert_eq!(Name::new("é".repeat(40).as_bytes()).to_string(), "é".repeat(31));
        assert_eq!(Name::new(&[b'x'; 500]).to_string().len(), 63);
    }
}
