//! Arenas, double frames and double stacks.

use core::ffi::c_void;
use core::ptr;

use allocator::arenas::registry::destroy;
use allocator::arenas::{AllocatorOptions, Arena, ArenaMark, DoubleFrame, DoubleStack};

use super::{block, create, set_errno};

/// Bumps a pointer, and frees by rewinding. For one thread at a time.
pub struct tide_arena(Arena);

/// Two arenas that take turns, so that a block lives for two frames. For one thread at a time.
pub struct tide_double_frame(DoubleFrame);

/// Two arenas that grow towards each other in one region. For one thread at a time, for both.
pub struct tide_double_stack(DoubleStack);

fn part(arena: &Arena) -> *mut tide_arena {
    ptr::from_ref(arena).cast_mut().cast()
}

/// Like every function here that creates or allocates, fails with NULL and sets errno: ENOMEM for
/// exhaustion or an impossible size, EINVAL for a bad alignment or bad options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_create(options: Option<&AllocatorOptions>) -> *mut tide_arena {
    create(options, Arena::create)
}

/// Runs the pending tide_arena_on_rewind calls and frees everything. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_destroy(arena: *mut tide_arena) {
    // SAFETY: the C contract.
    unsafe { destroy::<Arena>(arena.cast()) }
}

/// tide_arena_allocate (in tidemalloc_inline.h) as a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_allocate_slow(
    arena: *mut tide_arena,
    size: usize,
    alignment: usize,
) -> *mut c_void {
    // SAFETY: the C contract.
    block(size, alignment, |request| unsafe { &*arena }.0.allocate(request))
}

/// The present place. It is good until the arena is reset, or rewound to an earlier place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_mark(arena: *const tide_arena) -> ArenaMark {
    // SAFETY: the C contract.
    unsafe { &*arena }.0.mark()
}

/// Frees what was allocated after the mark. A stale or foreign mark aborts with a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_rewind(arena: *mut tide_arena, mark: ArenaMark) {
    // SAFETY: the C contract.
    unsafe { &*arena }.0.rewind(mark);
}

/// Frees every block, and keeps the memory for reuse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_reset(arena: *mut tide_arena) {
    // SAFETY: the C contract.
    unsafe { &*arena }.0.reset();
}

/// Has `function(argument)` called when the arena is rewound past this place, reset or destroyed,
/// newest first. The record takes 32 bytes of the arena; returns false if they are not there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_arena_on_rewind(
    arena: *mut tide_arena,
    function: unsafe extern "C" fn(*mut c_void),
    argument: *mut c_void,
) -> bool {
    // SAFETY: the C contract.
    unsafe { (*arena).0.on_rewind(function, argument) }.map_err(set_errno).is_ok()
}

/// Each of the two arenas has half of the budget and half of the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_frame_create(
    options: Option<&AllocatorOptions>,
) -> *mut tide_double_frame {
    create(options, DoubleFrame::create)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_frame_destroy(frames: *mut tide_double_frame) {
    // SAFETY: the C contract.
    unsafe { destroy::<DoubleFrame>(frames.cast()) }
}

/// This frame's arena, which belongs to the double frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_frame_current(
    frames: *mut tide_double_frame,
) -> *mut tide_arena {
    // SAFETY: the C contract.
    part(unsafe { &*frames }.0.current())
}

/// The last frame's arena, which the next swap resets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_frame_previous(
    frames: *mut tide_double_frame,
) -> *mut tide_arena {
    // SAFETY: the C contract.
    part(unsafe { &*frames }.0.previous())
}

/// Starts a frame and returns its arena. The last frame's blocks stay; those before are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_frame_swap(frames: *mut tide_double_frame) -> *mut tide_arena {
    // SAFETY: the C contract.
    part(unsafe { &*frames }.0.swap())
}

/// The region is the buffer, or else `budget` bytes of the heap. One of them must be given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_stack_create(
    options: Option<&AllocatorOptions>,
) -> *mut tide_double_stack {
    create(options, DoubleStack::create)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_stack_destroy(stack: *mut tide_double_stack) {
    // SAFETY: the C contract.
    unsafe { destroy::<DoubleStack>(stack.cast()) }
}

/// The end that grows upwards, which belongs to the double stack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_stack_low(stack: *mut tide_double_stack) -> *mut tide_arena {
    // SAFETY: the C contract.
    part(unsafe { &*stack }.0.low())
}

/// The end that grows downwards, which belongs to the double stack.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_double_stack_high(stack: *mut tide_double_stack) -> *mut tide_arena {
    // SAFETY: the C contract.
    part(unsafe { &*stack }.0.high())
}
