//! Which heap a thread ends up with, when earlier threads have left blocks behind.

use super::{Thread, in_child, passes};
use crate::heap;
use crate::pages::custody::Guarded;
use crate::sys::fake;
use crate::tuning::{EXTRA_HEAPS, MIB, WINDOW_MILLISECONDS};
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::channel;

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

/// The heap that a new thread starts with.
fn first_heap() -> usize {
    heap_after_freeing(&Thread::new(), vec![])
}

fn heap_after_freeing(thread: &Thread, blocks: Vec<usize>) -> usize {
    thread.run(move || {
        let own = heap::allocate(16) as usize;
        let index = heap::thread_index();
        free_all(blocks.into_iter().chain([own]));
        assert_eq!(heap::thread_index(), index);
        own_heap()
    })
}

#[test]
fn a_thread_moves_to_the_heap_whose_blocks_it_frees() {
    for size in [200, 3000] {
        assert!(passes(move || {
            let successor = Thread::new();
            let before = heap_after_freeing(&successor, vec![]);
            let (home, blocks) = bequeath(size, 1);
            assert!(before != home && heap_after_freeing(&successor, blocks[..100].into()) == home);
            assert_eq!(heap::verify(), Ok(()));
        }));
    }
}

#[test]
fn a_thread_stays_away_from_a_heap_that_has_one() {
    assert!(passes(|| {
        let blocks = (0..10_000).map(|_| heap::allocate(200) as usize).step_by(50).collect();
        assert_ne!(heap_after_freeing(&Thread::new(), blocks), own_heap());
    }));
}

#[test]
fn reservations_add_only_a_few_heaps() {
    assert!(passes(|| {
        let homes: BTreeSet<_> = (0..3 * EXTRA_HEAPS).map(|_| bequeath(200, 1).0).collect();
        assert_eq!(homes.len(), 1 + EXTRA_HEAPS);
    }));
}

#[test]
fn a_reservation_ends_with_time_or_a_trim() {
    let endings: [fn(); 2] = [|| fake::pass_time(WINDOW_MILLISECONDS), || _ = heap::trim()];
    for end in endings {
        assert!(passes(move || {
            let (home, _blocks) = bequeath(200, 1);
            assert_ne!(first_heap(), home);
            end();
            assert_eq!(first_heap(), home);
        }));
    }
}

#[test]
fn a_sparse_heap_or_one_of_bigger_blocks_goes_to_the_next_thread() {
    for (size, stride) in [(200, 2), (3000, 1)] {
        assert!(passes(move || {
            let (home, _blocks) = bequeath(size, stride);
            assert_eq!(first_heap(), home);
        }));
    }
}

/// A child handler that was registered before ours runs while the thread still has its frozen heap.
#[test]
fn a_thread_that_moves_out_of_a_frozen_heap_keeps_the_new_one_to_itself() {
    static BLOCKS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    extern "C" fn free_in_child() {
        free_all(BLOCKS.lock().unwrap().drain(..));
    }
    extern "C" fn register() {
        // SAFETY: the handler stays loaded.
        unsafe { libc::pthread_atfork(None, None, Some(free_in_child)) };
    }
    #[used]
    #[unsafe(link_section = ".init_array.00101")]
    static BEFORE_OURS: extern "C" fn() = register;
    assert!(passes(|| {
        heap::allocate(16);
        let (home, blocks) = bequeath(3000, 1);
        BLOCKS.lock().unwrap().extend(&blocks[..100]);
        let (own, holder) = (heap::thread::small_heap().unwrap(), Thread::new());
        let (resume, resumed) = channel::<()>();
        let (locked, is_locked) = channel();
        holder.start(move || {
            let _heap = own.lock();
            locked.send(()).unwrap();
            resumed.recv()
        });
        is_locked.recv().unwrap();
        let outcome = in_child(|| u8::from(own_heap() == home && first_heap() != home));
        drop(resume);
        assert_eq!(outcome, Some(1));
    }));
}

#[test]
fn a_child_gives_each_reserved_heap_to_one_thread() {
    assert!(passes(|| {
        let homes = [(); 3].map(|()| bequeath(200, 1).0);
        let case = || {
            assert!(!homes.contains(&first_heap()));
            fake::pass_time(WINDOW_MILLISECONDS);
            let threads = [(); 6].map(|()| Thread::new());
            let heaps: BTreeSet<_> =
                threads.iter().map(|thread| heap_after_freeing(thread, vec![])).collect();
            u8::from(heaps.len() == threads.len() && heaps.is_superset(&homes.into()))
        };
        assert_eq!(in_child(case), Some(1));
    }));
}
