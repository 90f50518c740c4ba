//! Which heap a thread ends up with, when earlier threads have left blocks behind.

use super::{Thread, passes};
use crate::heap;
use crate::sys::fake;
use crate::tuning::{MIB, WINDOW_MILLISECONDS};

fn own_heap() -> usize {
    heap::thread::small_heap().unwrap().identity()
}

fn free_all(blocks: impl IntoIterator<Item = usize>) {
    // SAFETY: each is live, and freed once.
    blocks.into_iter().for_each(|block| unsafe { heap::free(block as *mut u8) });
}

/// A thread fills 4 MiB in blocks of `size`, keeps one in `stride`, and exits.
fn bequeath(size: usize, stride: usize) -> (usize, Vec<usize>) {
    Thread::new().run(move || {
        let mut blocks: Vec<_> =
            (0..4 * MIB / size).map(|_| heap::allocate(size) as usize).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut blocks);
        let kept = blocks.len() / stride;
        free_all(blocks.drain(kept..));
        (own_heap(), blocks)
    })
}

/// The heaps that a new thread has before and after it frees `blocks`.
fn heaps_around_freeing(blocks: Vec<usize>) -> [usize; 2] {
    Thread::new().run(move || {
        let own = heap::allocate(16) as usize;
        let (before, index) = (own_heap(), heap::thread_index());
        free_all(blocks.into_iter().chain([own]));
        assert_eq!(heap::thread_index(), index);
        [before, own_heap()]
    })
}

#[test]
fn a_thread_moves_to_the_heap_whose_blocks_it_frees() {
    for size in [200, 3000] {
        assert!(passes(move || {
            let (first, second) = (bequeath(size, 1), bequeath(size, 1));
            assert_ne!(first.0, second.0);
            for (home, mut blocks) in [first, second] {
                let [before, after] = heaps_around_freeing(blocks.split_off(blocks.len() - 100));
                assert!(before != home && after == home);
                assert_eq!(heap::verify(), Ok(()));
            }
        }));
    }
}

#[test]
fn a_thread_stays_away_from_a_heap_that_has_one() {
    assert!(passes(|| {
        let blocks = (0..10_000).map(|_| heap::allocate(200) as usize).step_by(50).collect();
        let [before, after] = heaps_around_freeing(blocks);
        assert!(before == after && after != own_heap());
    }));
}

#[test]
fn a_reservation_ends_with_time_or_a_trim() {
    let endings: [fn(); 2] = [|| fake::pass_time(WINDOW_MILLISECONDS), || _ = heap::trim()];
    for end in endings {
        assert!(passes(move || {
            let (home, _blocks) = bequeath(200, 1);
            assert_ne!(heaps_around_freeing(vec![])[0], home);
            end();
            assert_eq!(heaps_around_freeing(vec![])[0], home);
        }));
    }
}

#[test]
fn a_sparse_heap_goes_to_the_next_thread() {
    assert!(passes(|| {
        let (home, _blocks) = bequeath(200, 2);
        assert_eq!(heaps_around_freeing(vec![])[0], home);
    }));
}
