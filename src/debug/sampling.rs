//! Sampling: every allocated byte is equally likely to be picked.
//!
//! The distances between picked bytes are exponential, so no pattern of allocation can stay in step
//! with them, and the chance that a block is picked depends on its size alone.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::call::Request;
use super::format::WEIGHT_ONE;
use super::settings::SETTINGS;
use crate::heap::{self, thread};
use crate::small::{Meter, SizeClass, SmallHeap};
use crate::sys::clock;
use crate::tuning::{QUANTUM, SMALL_MAX};

/// What a thread keeps in its meter's notes.
const SEED: usize = 0;
const INTERVAL: usize = 1;
/// Bytes of medium and large blocks up to and including the next that is picked.
const BYTES_LEFT: usize = 2;
/// Slow frees until the cursors are looked over.
const FREES_LEFT: usize = 3;

/// A loop that frees what it allocates never exhausts an unmetered cursor, but its frees do take
/// the slow path now and then.
const FREES_BETWEEN_LOOKS: usize = 64;

/// This thread's heap and meter, and the interval, if samples are being taken.
#[inline]
fn own() -> Option<(&'static SmallHeap, &'static Meter, usize)> {
    #[cold]
    fn restart(heap: &'static SmallHeap, meter: &Meter, interval: usize) {
        meter.notes[SEED].update(|seed| seed ^ fresh_seed() as usize);
        meter.notes[INTERVAL].set(interval);
        meter.notes[BYTES_LEFT].set(draw(meter, interval));
        heap.interrupt_cursors(meter, true);
    }
    let interval = Some(SETTINGS.interval()).filter(|&interval| interval != 0)?;
    let heap = thread::small_heap()?;
    let meter = heap.meter()?;
    if meter.notes[INTERVAL].get() != interval {
        restart(heap, meter, interval);
    }
    Some((heap, meter, interval))
}

fn fresh_seed() -> u64 {
    static SEEDS: AtomicU64 = AtomicU64::new(0);
    SEEDS.fetch_add(0x2545_f491_4f6c_dd1d, Relaxed) ^ clock::now() << 24 ^ SEEDS.as_ptr() as u64
}

#[cold]
fn draw(meter: &Meter, interval: usize) -> usize {
    let mut seed = meter.notes[SEED].get() as u64;
    let distance = distance(&mut seed, interval);
    meter.notes[SEED].set(seed as usize);
    distance
}

#[inline]
pub fn before_allocation(request: Request) {
    let size = heap::small_size_for(request.size, request.alignment.max(QUANTUM));
    if let Some(class) = size.and_then(SizeClass::of)
        && let Some((heap, meter, _)) = own()
    {
        heap.release_cursor(meter, heap.cursors.route(class));
    }
}

/// Counts a new `block`, and returns how many blocks it stands for if it is picked.
#[inline]
pub fn pick(block: *mut u8, size: usize) -> Option<u64> {
    let size = (!block.is_null()).then_some(size.max(QUANTUM))?;
    let Some((heap, meter, interval)) = own() else { return pick_without_heap(size) };
    // SAFETY: the block is live, and the program has not seen it yet.
    let class =
        (size <= SMALL_MAX).then(|| SizeClass::of(unsafe { heap::usable_size(block) })).flatten();
    if let Some(class) = class {
        let choose = || draw(meter, interval).div_ceil(class.size());
        return heap.count_allocation(meter, class, choose).then(|| weight(class.size(), interval));
    }
    let left = meter.notes[BYTES_LEFT].get().saturating_sub(size);
    meter.notes[BYTES_LEFT].set(if left == 0 { draw(meter, interval) } else { left });
    (left == 0).then(|| weight(size, interval))
}

/// A thread has no heap while it exits, or if it has only asked for large blocks.
#[cold]
fn pick_without_heap(size: usize) -> Option<u64> {
    let interval = SETTINGS.interval();
    (interval != 0 && distance(&mut fresh_seed(), interval) <= size).then(|| weight(size, interval))
}

#[inline]
pub fn after_free() {
    if !SETTINGS.tracks_all.get()
        && let Some((_, meter, _)) = own()
    {
        match meter.notes[FREES_LEFT].get() {
            0 => meter_all(),
            left => meter.notes[FREES_LEFT].set(left - 1),
        }
    }
}

/// Makes sure that all of this thread's allocations count from now on.
#[cold]
pub fn meter_all() {
    if let Some((heap, meter, _)) = own() {
        heap.interrupt_cursors(meter, false);
        meter.notes[FREES_LEFT].set(FREES_BETWEEN_LOOKS);
    }
}

/// The bytes until the next sample, at least 1. Any `seed` will do.
fn distance(seed: &mut u64, interval: usize) -> usize {
    // SplitMix64.
    *seed = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (*seed ^ *seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    let uniform = ((bits >> 11) + 1) as f64 / (1u64 << 53) as f64;
    (-libm::log(uniform) * interval as f64) as usize + 1
}

/// How many blocks a picked one stands for, if it was charged as `size` bytes.
fn weight(size: usize, interval: usize) -> u64 {
    let chance = -libm::expm1(-(size as f64) / interval as f64);
    (WEIGHT_ONE as f64 / chance + 0.5) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_unbiased_for_sizes_that_alternate() {
        const INTERVAL: usize = 4096;
        const ROUNDS: u64 = 1_000_000;
        let (sizes, mut weights, mut seed) = ([64, 4032, 20_000], [0; 3], 1);
        let mut left = distance(&mut seed, INTERVAL);
        for index in (0..ROUNDS).flat_map(|_| 0..sizes.len()) {
            left = left.saturating_sub(sizes[index]);
            if left == 0 {
                weights[index] += weight(sizes[index], INTERVAL);
                left = distance(&mut seed, INTERVAL);
            }
        }
        for estimate in weights.map(|weight| weight / WEIGHT_ONE) {
            assert!(estimate.abs_diff(ROUNDS) < ROUNDS / 40, "{estimate}");
        }
    }
}
