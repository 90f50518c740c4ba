/* The allocation calls of arenas and pools, inline. Everything else is in tidemalloc.h.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef TIDEMALLOC_INLINE_H
#define TIDEMALLOC_INLINE_H

#include "tidemalloc.h"

/* Private, but part of the library's ABI: the leading fields of each allocator. Whenever the
 * library must see a call, as under checking, it keeps the limit zero and the lists empty. */
typedef struct tide_inline_account {
    uintptr_t cursor, limit;
    size_t used;
    size_t reserved[4];
} tide_inline_account;

typedef struct tide_inline_pool {
    tide_inline_account account;
    size_t stride;
    void *list;
} tide_inline_pool;

typedef struct tide_inline_class_pool {
    tide_inline_account account;
    void *lists[16];
} tide_inline_class_pool;

static inline void *tide_inline_pop(tide_inline_account *account, void **list, size_t size)
{
    void *block = *list;
    __builtin_memcpy(list, block, sizeof *list); /* A block need not be aligned for its link. */
    account->used += size;
    return block;
}

/* Each of these returns NULL and sets errno on failure. `alignment` is a power of two. */

static inline void *tide_arena_allocate(tide_arena *arena, size_t size, size_t alignment)
{
    tide_inline_account *account = (tide_inline_account *)(void *)arena;
    /* The bounds rule out zeros and overflow, and vanish for constants. */
    size_t mask = alignment - 1;
    uintptr_t block = (account->cursor + mask) & ~mask;
    bool ordinary = ((size - 1) | mask) <= UINT32_MAX && (alignment & mask) == 0;
    if (__builtin_expect(!ordinary || block + size > account->limit, 0))
        return tide_arena_allocate_slow(arena, size, alignment);
    if (block == 0)
        __builtin_unreachable(); /* Spares the caller its test for NULL. */
    account->cursor = block + size;
    return (void *)block;
}

static inline void *tide_pool_allocate(tide_pool *pool)
{
    tide_inline_pool *state = (tide_inline_pool *)(void *)pool;
    if (__builtin_expect(!state->list, 0))
        return tide_pool_allocate_slow(pool);
    return tide_inline_pop(&state->account, &state->list, state->stride);
}

static inline void *tide_class_pool_allocate(tide_class_pool *pool, size_t size, size_t alignment)
{
    tide_inline_class_pool *state = (tide_inline_class_pool *)(void *)pool;
    size_t mask = alignment - 1;
    size_t index = ((size - 1) | mask) / 8;
    if (__builtin_expect(index >= 16 || mask >= 16 || (alignment & mask) || !state->lists[index], 0))
        return tide_class_pool_allocate_slow(pool, size, alignment);
    return tide_inline_pop(&state->account, &state->lists[index], (index + 1) * 8);
}

#endif
