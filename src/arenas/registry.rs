//! The list of live allocators, with their names, and their creation and destruction.
//!
//! The forward links are whole after every store, so the list can be read from another process,
//! and in the child of a `fork` that caught a thread changing it.

use core::fmt;
use core::iter::successors;
use core::mem::MaybeUninit;

use super::account::{Account, AllocatorUsage, Word, address_of, at};
use super::{Pool, Refusal, storage};
use crate::heap;
use crate::sys::lock::Lock;
use crate::sys::report;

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
    const ALL: [Self; 8] = [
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
    pub(super) fn new(text: &[u8]) -> Self {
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

    fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(str::from_utf8(self.bytes()).unwrap_or("?"))
    }
}

#[repr(C)]
struct Entry {
    next: Word,
    /// The address of the link that points here.
    link: Word,
    account: Word,
    member: usize,
    name: Name,
}

/// The allocator comes first, so that one address serves for it, its account and the whole.
#[repr(C)]
struct Registered<T> {
    allocator: T,
    entry: Entry,
}

/// The address of the newest entry.
static FIRST: Word = Word::new(0);
static LOCK: Lock<()> = Lock::new(());

/// An allocator.
///
/// # Safety
/// The type is `repr(C)` and begins with its [`Account`].
pub unsafe trait Registrable: Sized {
    fn member(&self) -> Member;

    /// Joins up the allocator's parts, now that it has its final address.
    fn settle(&self) {}

    /// Runs the program's code, if any is due, while the allocator is still whole.
    fn finish(&self) {}

    fn account(&self) -> &Account {
        // SAFETY: the trait's contract.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
}

fn with_list(change: impl FnOnce()) {
    static REPAIR: unsafe fn() = recover_after_fork;
    if heap::REPAIR_ARENAS.get().is_none() {
        heap::REPAIR_ARENAS.set(Some(&REPAIR));
    }
    let _guard = LOCK.lock();
    change();
}

/// # Safety
/// As for [`Lock::recover`].
unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise. Listed entries are live, and of the member that they name.
    unsafe {
        let entries = || successors(at::<Entry>(FIRST.get()), |entry| at(entry.next.get()));
        LOCK.recover(|()| {
            let links = [&FIRST].into_iter().chain(entries().map(|entry| &entry.next));
            links.zip(entries()).for_each(|(link, entry)| entry.link.set(address_of(link)));
        });
        let pools = entries().filter(|entry| entry.member == Member::SharedPool as usize);
        for pool in pools.filter_map(|entry| at::<Pool>(entry.account.get())) {
            pool.recover_after_fork();
        }
    }
}

/// Moves `allocator` to the heap and lists it.
pub(super) fn register<T: Registrable>(name: Name, allocator: T) -> Result<*mut T, Refusal> {
    let member = allocator.member() as usize;
    let entry =
        Entry { next: Word::new(0), link: Word::new(0), account: Word::new(0), member, name };
    let address = storage::leak(Registered { allocator, entry })?;
    let registered = core::ptr::with_exposed_provenance_mut::<Registered<T>>(address);
    // SAFETY: it lives until `destroy`.
    let Registered { allocator, entry } = unsafe { &*registered };
    entry.account.set(address);
    allocator.account().entry.set(address_of(entry));
    allocator.settle();
    with_list(|| {
        entry.link.set(address_of(&FIRST));
        entry.next.set(FIRST.get());
        // SAFETY: listed entries are live, and the lock is held.
        if let Some(next) = unsafe { at::<Entry>(FIRST.get()) } {
            next.link.set(address_of(&entry.next));
        }
        FIRST.publish(address_of(entry));
    });
    Ok(registered.cast())
}

/// Frees an allocator and all of its blocks. Null is ignored.
///
/// # Safety
/// `allocator` is live, and is not used again.
pub unsafe fn destroy<T: Registrable>(allocator: *mut T) {
    let address = allocator.expose_provenance();
    // SAFETY: the caller's promise.
    let Some(allocator) = (unsafe { allocator.as_ref() }) else { return };
    let entry = allocator.account().entry();
    if entry.member != allocator.member() as usize {
        allocator.account().misuse("destroy", address, "this is only a part");
    }
    allocator.finish();
    // SAFETY: listed entries are live, and the lock is held.
    with_list(|| unsafe {
        if let Some(link) = at::<Word>(entry.link.get()) {
            link.publish(entry.next.get());
        }
        if let Some(next) = at::<Entry>(entry.next.get()) {
            next.link.set(entry.link.get());
        }
    });
    // SAFETY: `register` leaked it, and it is off the list.
    unsafe { storage::reclaim::<Registered<T>>(address) }
}

impl Account {
    fn entry(&self) -> &Entry {
        // SAFETY: `register` set the address, and the entry is freed with the account.
        unsafe { &*core::ptr::with_exposed_provenance(self.entry.get()) }
    }

    pub(super) fn whole(&self) -> &Self {
        // SAFETY: the entry points to its allocator, which begins with an account.
        unsafe { &*core::ptr::with_exposed_provenance(self.entry().account.get()) }
    }

    /// Ends the program with, for example, `tide_pool_free(0x10): double free, in pool "nodes"`.
    #[cold]
    pub(super) fn misuse(&self, function: &str, argument: usize, problem: &str) -> ! {
        let Entry { member, name, .. } = self.entry();
        let member = Member::ALL[*member].as_str();
        report::fatal(format_args!("{function}({argument:#x}): {problem}, in {member} \"{name}\""))
    }
}

/// One live allocator.
#[derive(Clone, Copy)]
pub struct Listing {
    pub member: Member,
    pub name: Name,
    pub usage: AllocatorUsage,
}

/// Where [`read`] starts, in this process.
pub fn root() -> usize {
    address_of(&FIRST)
}

/// Lists the allocators of a process that may be running, given its [`root`] and a way to copy
/// its memory. Returns `None`, perhaps after some visits, if the list changed under the reader.
pub fn read(
    root: usize,
    mut copy: impl FnMut(usize, &mut [u8]) -> Option<()>,
    mut visit: impl FnMut(Listing),
) -> Option<()> {
    let mut link = root;
    // SAFETY: any bytes make a word, an entry or an account.
    let mut address = unsafe { fetch::<usize>(&mut copy, root) }?;
    while address != 0 {
        // SAFETY: as above.
        let entry = unsafe { fetch::<Entry>(&mut copy, address) }?;
        // The back link proves that the entry is still listed, and rules out cycles.
        (entry.link.get() == link).then_some(())?;
        let (mut usage, mut part) = (AllocatorUsage::default(), entry.account.get());
        for _ in 0..=super::pool::MOST_CACHES {
            // SAFETY: as above.
            let account = unsafe { fetch::<Account>(&mut copy, part) }?;
            (account.entry.get() == address).then_some(())?;
            usage.include(&account);
            part = account.next.get();
            if part == 0 {
                break;
            }
        }
        let (member, name) = (*Member::ALL.get(entry.member)?, Name::new(entry.name.bytes()));
        visit(Listing { member, name, usage: usage.plausible() });
        (link, address) = (address, entry.next.get());
    }
    Some(())
}

/// # Safety
/// Any bytes make a valid `T`.
unsafe fn fetch<T>(
    copy: &mut impl FnMut(usize, &mut [u8]) -> Option<()>,
    address: usize,
) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the bytes are those of `value`, and are initialised.
    copy(address, unsafe {
        core::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>())
    })?;
    // SAFETY: the caller's promise.
    Some(unsafe { value.assume_init() })
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn names_are_cut_between_characters_and_made_printable() {
        assert_eq!(Name::new(b"a\nb\x1b[0m\xff\"").to_string(), "a?b?[0m?\"");
        assert_eq!(Name::new("é".repeat(40).as_bytes()).to_string(), "é".repeat(31));
        assert_eq!(Name::new(&[b'x'; 500]).to_string().len(), 63);
    }
}
