/* What the programs that damage the heap share. The allocator keeps nothing in or beside a block,
 * so it must carry on, and never hand out a block that is in use or outside the heap. */
#ifndef TIDEMALLOC_DAMAGE_H
#define TIDEMALLOC_DAMAGE_H

#include "check.h"

enum { BLOCKS = 200, FRESH = 400 };

static struct {
    char *start;
    size_t size;
} live[BLOCKS + FRESH];

static _Alignas(16) char outside[4096];

static inline void allocate_live(size_t index, size_t size)
{
    char *block = malloc(size);
    CHECK(block, "malloc(%zu) failed", size);
    CHECK(block + size <= outside || block >= outside + sizeof outside, "malloc left the heap");
    for (size_t i = 0; i < COUNT(live); i++)
        CHECK(!live[i].start || block + size <= live[i].start || block >= live[i].start + live[i].size,
              "malloc returned %p, which overlaps %p", (void *)block, (void *)live[i].start);
    live[index].start = memset(block, FILL, size);
    live[index].size = size;
}

static inline char *free_live(size_t index)
{
    char *block = live[index].start;
    free(opaque(block));
    live[index].start = NULL;
    return block;
}

/* Overwrites whole words with one of the things that stale code writes: a constant, noise, or a
 * pointer to a live block, to static data or to the damaged place itself. */
static inline void scribble(void *place, size_t size, unsigned kind, uint64_t *seed)
{
    uintptr_t *word = place;
    for (size_t i = 0; i < size / sizeof *word; i++) {
        uintptr_t values[] = {0, UINTPTR_MAX, next_random(seed), (uintptr_t)live[0].start,
                              (uintptr_t)live[0].start - 16, (uintptr_t)outside + 64,
                              (uintptr_t)place, word[i] ^ 1ull << next_random(seed) % 20};
        word[i] = values[kind % COUNT(values)];
    }
}

static inline void allocate_after_damage(size_t size, uint64_t *seed)
{
    for (size_t i = BLOCKS; i < COUNT(live); i++)
        allocate_live(i, i % 2 ? size : size / 2 + next_random(seed) % (2 * size));
    for (size_t i = 0; i < COUNT(live); i++)
        CHECK(!live[i].start || all_bytes(live[i].start, live[i].size, FILL), "a live block changed");
    CHECK(all_bytes(outside, sizeof outside, 0), "the allocator wrote outside the heap");
    CHECK_HEAP();
}

#endif
