//! The cells that all metadata is made of.
//!
//! Metadata is never unmapped and is only reached by shared reference, so a stale or racing reader
//! gets an old value and never undefined behaviour. A field orders nothing: its documentation names
//! the lock or the thread that makes reading it meaningful.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize,
};

/// A type with an atomic twin.
pub trait Plain: Copy {
    type Atomic;
    const ZERO: Self::Atomic;
    fn load(atomic: &Self::Atomic) -> Self;
    fn store(self, atomic: &Self::Atomic);
}

macro_rules! plain {
    ($($type:ty, $atomic:ty, $zero:expr;)*) => {$(
        impl Plain for $type {
            type Atomic = $atomic;
            const ZERO: $atomic = <$atomic>::new($zero);
            #[inline(always)]
            fn load(atomic: &$atomic) -> Self {
                atomic.load(Relaxed)
            }
            #[inline(always)]
            fn store(self, atomic: &$atomic) {
                atomic.store(self, Relaxed);
            }
        }
    )*};
}

plain! {
    bool, AtomicBool, false;
    u8, AtomicU8, 0;
    u16, AtomicU16, 0;
    u32, AtomicU32, 0;
    u64, AtomicU64, 0;
    usize, AtomicUsize, 0;
}

/// A number that one thread at a time writes and any thread may read.
#[repr(transparent)]
pub struct Field<T: Plain>(T::Atomic);

impl<T: Plain> Field<T> {
    pub const fn zero() -> Self {
        Self(T::ZERO)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        T::load(&self.0)
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        value.store(&self.0);
    }

    /// A plain load, which the compiler can fold into another instruction.
    ///
    /// # Safety
    /// No other thread may be writing the field.
    #[inline(always)]
    pub unsafe fn get_exclusive(&self) -> T {
        // SAFETY: an atomic has the layout of its value, and nothing races with this read.
        unsafe { core::ptr::from_ref(self).cast::<T>().read() }
    }

    /// A load and then a store: not one atomic step.
    #[inline(always)]
    pub fn update(&self, change: impl FnOnce(T) -> T) {
        self.set(change(self.get()));
    }
}

impl Field<u32> {
    /// Subtracts one, not as one atomic step, and says whether that left zero.
    #[inline(always)]
    pub fn decrement(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: an aligned load and store of the field, as `update` makes.
        unsafe {
            // The compiler would not branch on the flags of this one instruction.
            core::arch::asm!("dec dword ptr [{}]", "jz {}", in(reg) self.0.as_ptr(), label { return true }, options(nostack));
            false
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            self.update(|count| count.wrapping_sub(1));
            self.get() == 0
        }
    }
}

impl Field<u64> {
    /// Sets or clears `bits` in one atomic step, for a word whose other bits are another thread's.
    pub fn switch_atomically(&self, bits: u64, on: bool) {
        if on {
            self.0.fetch_or(bits, Relaxed);
        } else {
            self.0.fetch_and(!bits, Relaxed);
        }
    }
}

impl Field<usize> {
    pub const fn at(value: usize) -> Self {
        Self(AtomicUsize::new(value))
    }
}

/// An optional reference to other metadata. Setting it publishes what it refers to.
#[repr(transparent)]
pub struct Link<T>(AtomicPtr<T>);

impl<T> Link<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` writes the pointer, from a static reference.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn set(&self, target: Option<&'static T>) {
        let pointer = target.map_or(core::ptr::null(), core::ptr::from_ref);
        self.0.store(pointer.cast_mut(), Release);
    }

    /// The address alone, for a reader in another process.
    pub fn address(&self) -> *const T {
        self.0.load(Relaxed)
    }
}

/// Metadata that starts life as fresh pages.
///
/// # Safety
/// All-zero bytes must be a valid value of the type.
pub unsafe trait Zeroed: Sync + 'static {}
