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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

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
