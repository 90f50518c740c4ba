/* tidemalloc's own functions. malloc and its kin are declared by <stdlib.h> and <malloc.h>.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TIDEMALLOC_H
#define TIDEMALLOC_H

/* Generated from crates/ffi by scripts/generate-header. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* No function here throws. libc may declare the sized frees too, and C++ wants both to agree. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define TIDE_NOEXCEPT noexcept
#elif defined(__cplusplus)
#define TIDE_NOEXCEPT throw()
#else
#define TIDE_NOEXCEPT
#endif

/**
 * A part of the address space.
 */
typedef enum tide_segment {
    TIDE_SEGMENT_UNMAPPED,
    /**
     * A live block of the heap.
     */
    TIDE_SEGMENT_BLOCK,
    /**
     * The heap, but no live block.
     */
    TIDE_SEGMENT_FREE_HEAP,
    TIDE_SEGMENT_STACK,
    TIDE_SEGMENT_CODE,
    TIDE_SEGMENT_READ_ONLY,
    /**
     * The variables of the program or of a library: data and bss.
     */
    TIDE_SEGMENT_DATA,
    /**
     * Any other mapping, or anything outside the heap if /proc cannot be read.
     */
    TIDE_SEGMENT_OTHER,
} tide_segment;

/**
 * Bumps a pointer, and frees by rewinding. For one thread at a time.
 */
typedef struct tide_arena tide_arena;

/**
 * Power-of-two blocks, from 16 bytes, that split and merge. For one thread at a time.
 */
typedef struct tide_buddy tide_buddy;

/**
 * Blocks of up to 128 bytes from sixteen lists, and larger ones from the heap. For one thread at
 * a time.
 */
typedef struct tide_class_pool tide_class_pool;

/**
 * Blocks that are reached by handles, and so can slide together. For one thread at a time.
 */
typedef struct tide_compacting_heap tide_compacting_heap;

/**
 * Two arenas that take turns, so that a block lives for two frames. For one thread at a time.
 */
typedef struct tide_double_frame tide_double_frame;

/**
 * Two arenas that grow towards each other in one region. For one thread at a time, for both.
 */
typedef struct tide_double_stack tide_double_stack;

/**
 * Blocks of one size, without headers. For one thread at a time, unless it was created shared.
 */
typedef struct tide_pool tide_pool;

/**
 * A purpose-built allocator's figures, in bytes.
 */
typedef struct tide_usage {
    /**
     * In live blocks, with their padding.
     */
    size_t used;
    /**
     * Taken from the heap or the buffer.
     */
    size_t held;
    /**
     * The most that may be held; SIZE_MAX if there is no limit.
     */
    size_t budget;
} tide_usage;

/**
 * How to make a purpose-built allocator. Zero in any field, or NULL for the whole, is the default.
 */
typedef struct tide_options {
    /**
     * Shown in statistics and reports. The first 63 bytes are copied.
     */
    const char *name;
    /**
     * The most bytes to hold for blocks, the buffer included. The default is the buffer's size,
     * or no limit if there is no buffer. SIZE_MAX is no limit.
     */
    size_t budget;
    /**
     * Memory to use before the heap's. It must outlive the allocator.
     */
    void *buffer;
    size_t buffer_size;
    /**
     * Keeps blocks in the allocator's own memory under `tidemalloc check`, where they then go
     * unchecked. For buffers whose addresses matter, such as shared or device memory.
     */
    bool unchecked;
} tide_options;

/**
 * A place in an arena to rewind to. Its fields are private.
 */
typedef struct tide_mark {
    uint64_t owner;
    uint64_t time;
    size_t position;
} tide_mark;

/**
 * Names a block of a compacting heap, wherever it moves. All zeros is no block.
 */
typedef struct tide_handle {
    /**
     * Zero if the allocation failed; otherwise private.
     */
    uint64_t id;
} tide_handle;

/**
 * The live blocks of one range of sizes.
 */
typedef struct tide_size_band {
    uint64_t blocks;
    uint64_t bytes;
} tide_size_band;

/**
 * A process's memory, in bytes. The fields from `live` to `other` add up to `resident`.
 */
typedef struct tide_stats {
    /**
     * The resident set size.
     */
    uint64_t resident;
    /**
     * The resident part of live blocks, with their rounding.
     */
    uint64_t live;
    /**
     * Free space in pages that also hold live blocks.
     */
    uint64_t holes;
    /**
     * Freed blocks that threads keep for reuse.
     */
    uint64_t caches;
    /**
     * Free pages that `malloc_trim` would give back.
     */
    uint64_t returnable;
    /**
     * The allocator's own records, and the memory of any diagnostics.
     */
    uint64_t tables;
    uint64_t stacks;
    uint64_t code;
    uint64_t read_only;
    /**
     * Data and bss.
     */
    uint64_t data;
    /**
     * Other mappings.
     */
    uint64_t other;
    /**
     * All of the live blocks, resident or not, and their number.
     */
    uint64_t allocated;
    uint64_t blocks;
    /**
     * The part of the process that is in swap.
     */
    uint64_t swapped;
    /**
     * The heap's limit, or 0.
     */
    uint64_t limit;
    /**
     * Band `n` has the blocks of up to `16 << n` bytes that no earlier one has; the last has the rest.
     */
    struct tide_size_band sizes[32];
} tide_stats;

/**
 * Where an address lies.
 */
typedef struct tide_place {
    enum tide_segment segment;
    /**
     * The start and usable size of the block, or else of the mapping; 0 for free or unmapped memory.
     */
    void *start;
    size_t size;
} tide_place;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The figures of any purpose-built allocator. An arena of a double frame or stack gives those of
 * the whole. Any thread may ask.
 */
struct tide_usage tide_usage_of(const void *any_allocator) TIDE_NOEXCEPT;

/**
 * Like every function here that creates or allocates, fails with NULL and sets errno: ENOMEM for
 * exhaustion or an impossible size, EINVAL for a bad alignment or bad options.
 */
struct tide_arena *tide_arena_create(const struct tide_options *options) TIDE_NOEXCEPT;

/**
 * Runs the pending tide_arena_on_rewind calls and frees everything. NULL is ignored.
 */
void tide_arena_destroy(struct tide_arena *arena) TIDE_NOEXCEPT;

/**
 * tide_arena_allocate (in tidemalloc_inline.h) as a call.
 */
void *tide_arena_allocate_slow(struct tide_arena *arena,
                               size_t size,
                               size_t alignment)
TIDE_NOEXCEPT;

/**
 * The present place. It is good until the arena is reset, or rewound to an earlier place.
 */
struct tide_mark tide_arena_mark(const struct tide_arena *arena) TIDE_NOEXCEPT;

/**
 * Frees what was allocated after the mark. A stale or foreign mark aborts with a report.
 */
void tide_arena_rewind(struct tide_arena *arena, struct tide_mark mark) TIDE_NOEXCEPT;

/**
 * Frees every block, and keeps the memory for reuse.
 */
void tide_arena_reset(struct tide_arena *arena) TIDE_NOEXCEPT;

/**
 * Has `function(argument)` called when the arena is rewound past this place, reset or destroyed,
 * newest first. The record takes 32 bytes of the arena; returns false if they are not there.
 */
bool tide_arena_on_rewind(struct tide_arena *arena,
                          void (*function)(void*),
                          void *argument)
TIDE_NOEXCEPT;

/**
 * Each of the two arenas has half of the budget and half of the buffer.
 */
struct tide_double_frame *tide_double_frame_create(const struct tide_options *options)
TIDE_NOEXCEPT;

void tide_double_frame_destroy(struct tide_double_frame *frames) TIDE_NOEXCEPT;

/**
 * This frame's arena, which belongs to the double frame.
 */
struct tide_arena *tide_double_frame_current(struct tide_double_frame *frames) TIDE_NOEXCEPT;

/**
 * The last frame's arena, which the next swap resets.
 */
struct tide_arena *tide_double_frame_previous(struct tide_double_frame *frames) TIDE_NOEXCEPT;

/**
 * Starts a frame and returns its arena. The last frame's blocks stay; those before are freed.
 */
struct tide_arena *tide_double_frame_swap(struct tide_double_frame *frames) TIDE_NOEXCEPT;

/**
 * The region is the buffer, or else `budget` bytes of the heap. One of them must be given.
 */
struct tide_double_stack *tide_double_stack_create(const struct tide_options *options)
TIDE_NOEXCEPT;

void tide_double_stack_destroy(struct tide_double_stack *stack) TIDE_NOEXCEPT;

/**
 * The end that grows upwards, which belongs to the double stack.
 */
struct tide_arena *tide_double_stack_low(struct tide_double_stack *stack) TIDE_NOEXCEPT;

/**
 * The end that grows downwards, which belongs to the double stack.
 */
struct tide_arena *tide_double_stack_high(struct tide_double_stack *stack) TIDE_NOEXCEPT;

/**
 * A block takes `size` bytes, and at least 8, rounded up to the alignment.
 */
struct tide_pool *tide_pool_create(const struct tide_options *options,
                                   size_t size,
                                   size_t alignment)
TIDE_NOEXCEPT;

/**
 * A pool in which any threads may allocate and free at once.
 */
struct tide_pool *tide_pool_create_shared(const struct tide_options *options,
                                          size_t size,
                                          size_t alignment)
TIDE_NOEXCEPT;

void tide_pool_destroy(struct tide_pool *pool) TIDE_NOEXCEPT;

/**
 * tide_pool_allocate (in tidemalloc_inline.h) as a call.
 */
void *tide_pool_allocate_slow(struct tide_pool *pool) TIDE_NOEXCEPT;

/**
 * NULL is ignored. A pointer that is no block of the pool aborts with a report.
 */
void tide_pool_free(struct tide_pool *pool, void *block) TIDE_NOEXCEPT;

/**
 * Like tide_pool_free, but returns false for a pointer that lies outside the pool.
 */
bool tide_pool_try_free(struct tide_pool *pool, void *block) TIDE_NOEXCEPT;

/**
 * Frees every block, and keeps the memory for reuse. No other thread may be using the pool.
 */
void tide_pool_reset(struct tide_pool *pool) TIDE_NOEXCEPT;

/**
 * The budget also covers the blocks that are passed to the heap.
 */
struct tide_class_pool *tide_class_pool_create(const struct tide_options *options) TIDE_NOEXCEPT;

void tide_class_pool_destroy(struct tide_class_pool *pool) TIDE_NOEXCEPT;

/**
 * tide_class_pool_allocate (in tidemalloc_inline.h) as a call.
 */
void *tide_class_pool_allocate_slow(struct tide_class_pool *pool,
                                    size_t size,
                                    size_t alignment)
TIDE_NOEXCEPT;

/**
 * Takes the size and alignment that the block was allocated with. NULL is ignored, and a pointer
 * from elsewhere aborts with a report.
 */
void tide_class_pool_free(struct tide_class_pool *pool,
                          void *block,
                          size_t size,
                          size_t alignment)
TIDE_NOEXCEPT;

/**
 * Frees every block, and keeps the small ones' memory for reuse.
 */
void tide_class_pool_reset(struct tide_class_pool *pool) TIDE_NOEXCEPT;

/**
 * The region is the buffer, or else `budget` bytes of the heap. One of them must be given.
 */
struct tide_buddy *tide_buddy_create(const struct tide_options *options) TIDE_NOEXCEPT;

void tide_buddy_destroy(struct tide_buddy *buddy) TIDE_NOEXCEPT;

void *tide_buddy_allocate(struct tide_buddy *buddy, size_t size, size_t alignment) TIDE_NOEXCEPT;

/**
 * NULL is ignored. Any other pointer that is not a live block aborts with a report.
 */
void tide_buddy_free(struct tide_buddy *buddy, void *block) TIDE_NOEXCEPT;

/**
 * Frees every block.
 */
void tide_buddy_reset(struct tide_buddy *buddy) TIDE_NOEXCEPT;

/**
 * The region is the buffer, or else `budget` bytes of the heap. One of them must be given, and
 * be less than 32 GiB.
 */
struct tide_compacting_heap *tide_compacting_create(const struct tide_options *options)
TIDE_NOEXCEPT;

void tide_compacting_destroy(struct tide_compacting_heap *heap) TIDE_NOEXCEPT;

/**
 * Fails with an `id` of zero and sets errno. It never moves a block, so it may succeed after
 * compaction.
 */
struct tide_handle tide_compacting_allocate(struct tide_compacting_heap *heap,
                                            size_t size,
                                            size_t alignment)
TIDE_NOEXCEPT;

/**
 * A zero handle is ignored. A stale handle or a pinned block aborts with a report.
 */
void tide_compacting_free(struct tide_compacting_heap *heap,
                          struct tide_handle handle)
TIDE_NOEXCEPT;

/**
 * Holds the block in place and returns its address, or NULL with ESTALE for a stale handle. Pins
 * nest, up to 65535.
 */
void *tide_compacting_pin(struct tide_compacting_heap *heap,
                          struct tide_handle handle)
TIDE_NOEXCEPT;

/**
 * Undoes one pin. After the last, the address must not be used.
 */
void tide_compacting_unpin(struct tide_compacting_heap *heap,
                           struct tide_handle handle)
TIDE_NOEXCEPT;

/**
 * Slides unpinned blocks down, as memmove would, and returns freed pages to the kernel. One step
 * moves at most `budget` bytes, or one block if that is larger. Returns true if work remains.
 */
bool tide_compacting_step(struct tide_compacting_heap *heap, size_t budget) TIDE_NOEXCEPT;

/**
 * Frees every block, pinned or not. Every handle becomes stale.
 */
void tide_compacting_reset(struct tide_compacting_heap *heap) TIDE_NOEXCEPT;

/**
 * The library's version, such as "1.2.3".
 */
const char *tide_version(void) TIDE_NOEXCEPT;

/**
 * Whether this process's `malloc` really is tidemalloc.
 */
bool tide_is_active(void) TIDE_NOEXCEPT;

/**
 * Makes allocation purge and then fail, rather than commit more than `bytes`. 0 lifts the limit.
 */
void tide_set_limit(size_t bytes) TIDE_NOEXCEPT;

/**
 * The bytes that count against the limit: pages that hold blocks, and free ones still resident.
 */
size_t tide_committed(void) TIDE_NOEXCEPT;

/**
 * Checks the allocator's own structures, and names the first fault on standard error.
 */
bool tide_verify(void) TIDE_NOEXCEPT;

/**
 * Whether moving this block would help to empty a sparse slab. False for NULL.
 *
 * # Safety
 * `block` must be NULL or a live block.
 */
bool tide_should_move(const void *block) TIDE_NOEXCEPT;

/**
 * Moves a block out of a sparse slab, and returns its address, which may be the same. Never fails.
 *
 * # Safety
 * `block` must be NULL or a live block, and only the returned pointer may be used afterwards.
 */
void *tide_move(void *block) TIDE_NOEXCEPT;

/**
 * Accounts for this process's resident memory. Pass `sizeof *stats`, so that a newer library with
 * more figures writes no further. Returns 0, or an `errno` value if /proc cannot be read.
 *
 * # Safety
 * `stats` must have room for `size` bytes.
 */
int tide_read_stats(struct tide_stats *stats, size_t size) TIDE_NOEXCEPT;

/**
 * Writes the same figures as "text", "json" or "prometheus". Like `snprintf`, it returns the whole
 * length and writes no more than `size` bytes. On failure it returns -1 and sets `errno`.
 *
 * # Safety
 * `buffer` must have room for `size` bytes, and `format` must be a string.
 */
long tide_format_stats(char *buffer, size_t size, const char *format) TIDE_NOEXCEPT;

/**
 * Says which segment of the process, or which heap block, any address lies in.
 */
struct tide_place tide_locate(const void *address) TIDE_NOEXCEPT;

/**
 * Starts or resumes the heap profile, with a sample for about every `interval` bytes allocated; 0
 * means 1 MiB. False if the interval is above 128 MiB. Other threads join in at their next refill.
 */
bool tide_profile_start(size_t interval) TIDE_NOEXCEPT;

/**
 * Stops taking samples. Blocks that were sampled still leave the profile when they are freed.
 */
void tide_profile_stop(void) TIDE_NOEXCEPT;

/**
 * Saves the profile in a new file, for `tidemalloc report`. Returns 0 or an `errno` value: EEXIST
 * if the path is taken, ENODATA if no profile was started.
 *
 * # Safety
 * `path` must be a string.
 */
int tide_profile_save(const char *path) TIDE_NOEXCEPT;

/**
 * Marks this moment for `tide_leaks_since`.
 */
size_t tide_checkpoint(void) TIDE_NOEXCEPT;

/**
 * Counts the blocks allocated since `checkpoint` that are now unreachable, and adds them and those
 * merely not freed to the leak report. Returns -1, and says why on standard error, unless the
 * program runs under `tidemalloc leaks` or with TIDEMALLOC_LEAKS=on.
 */
long tide_leaks_since(size_t checkpoint) TIDE_NOEXCEPT;

/**
 * C23's `free` for a block from `malloc`, `calloc` or `realloc` of `size` bytes.
 */
void free_sized(void *block, size_t size) TIDE_NOEXCEPT;

/**
 * C23's `free` for a block from `aligned_alloc(alignment, size)`.
 */
void free_aligned_sized(void *block, size_t alignment, size_t size) TIDE_NOEXCEPT;

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TIDEMALLOC_H */
