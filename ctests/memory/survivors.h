/* What blocks that outlive a burst must keep resident. */
#ifndef TIDEMALLOC_SURVIVORS_H
#define TIDEMALLOC_SURVIVORS_H

#include "check.h"

/* A filled block that begins with its own size. */
static inline void *sized_block(size_t size)
{
    size_t *block = filled(size);
    *block = size;
    return block;
}

static inline int by_address(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

/* Checks the blocks' contents and adds up the pages that they touch. Sorting may allocate, so
 * measure first. */
static inline size_t touched_bytes(void **blocks, size_t count)
{
    qsort(blocks, count, sizeof *blocks, by_address);
    size_t page = page_size(), pages = 0, next_page = 0;
    for (size_t i = 0; i < count; i++) {
        size_t *block = blocks[i], size = *block;
        CHECK(size >= sizeof size && all_bytes(block + 1, size - sizeof size, FILL), "a survivor was damaged");
        size_t first = (uintptr_t)block / page, end = ((uintptr_t)block + size - 1) / page + 1;
        pages += end - (first > next_page ? first : next_page);
        next_page = end;
    }
    return pages * page;
}

#endif
