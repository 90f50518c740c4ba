//! The creation and destruction of allocators, which are in the listing in between.

use core::iter::successors;

use super::{Pool, Refusal, storage};
use crate::accounts::listing::{Entry, FIRST, LOCK, Member, Name};
use crate::accounts::{Account, Word, address_of, at};
use crate::{debug, heap};

/// The allocator comes first, so that one address serves for it, its account and the whole.
#[repr(C)]
struct Registered<T> {
    allocator: T,
    entry: Entry,
}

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
        // The library's constructor may not have run yet.
        heap::install_fork_handlers();
    }
    let _guard = LOCK.lock();
    change();
}

/// # Safety
/// As for [`crate::sys::lock::Lock::recover`].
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
    let [own_address, next, link, account] = <[Word; 4]>::default();
    let entry = Entry { own_address, next, link, account, member, name };
    let address = storage::leak(Registered { allocator, entry })?;
    let registered = core::ptr::with_exposed_provenance_mut::<Registered<T>>(address);
    // SAFETY: it lives until `destroy`.
    let Registered { allocator, entry } = unsafe { &*registered };
    entry.own_address.set(address_of(entry));
    entry.account.set(address);
    allocator.account().entry.set(address_of(entry));
    allocator.settle();
    with_list(|| {
        // A reader takes a linked entry with no next for the end of the list.
        entry.next.set(FIRST.get());
        entry.link.publish(address_of(&FIRST));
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
        entry.link.set(0);
    });
    // SAFETY: `register` leaked it, and it is off the list.
    unsafe { storage::reclaim::<Registered<T>>(address) }
}

impl Account {
    /// Ends the program with, for example, `tide_pool_free(0x10): double free, in pool "nodes"`.
    #[cold]
    pub(super) fn misuse(&self, function: &str, argument: usize, problem: &str) -> ! {
        let Entry { member, name, .. } = self.entry();
        let member = Member::ALL[*member].as_str();
        debug::report_misuse(format_args!(
            "{function}({argument:#x}): {problem}, in {member} \"{name}\""
        ))
    }
}
