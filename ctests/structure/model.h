/* A shadow model of the heap: a table of what should be live, changed by random operations from
 * any number of threads. Each block is filled with a byte of its own over its whole usable size,
 * so that an overlap or a stray write shows when the block is next visited. */
#ifndef TIDEMALLOC_MODEL_H
#define TIDEMALLOC_MODEL_H

#include "check.h"

#include <stdatomic.h>

typedef struct {
    atomic_bool busy;
    unsigned char tag;
    unsigned char *block;
    size_t size, usable;
} Slot;

enum { SLOTS = 8192 };
static Slot slots[SLOTS];

/* Mostly small, with every range and the edges between them. */
static inline size_t random_size(uint64_t *seed)
{
    static const size_t edges[] = {16, 1024, 4096, 64 * KIB, 128 * KIB};
    uint64_t kind = next_random(seed) % 1000, bits = next_random(seed);
    if (kind < 20)
        return edges[bits % COUNT(edges)] - 16 + (bits >> 32) % 33;
    size_t limit = kind < 500 ? 128 : kind < 850 ? KIB : kind < 970 ? 16 * KIB
                 : kind < 995 ? 128 * KIB : kind < 999 ? 512 * KIB : 3 * MIB;
    return bits % limit;
}

static inline void check_slot(const Slot *slot)
{
    CHECK(all_bytes(slot->block, slot->usable, slot->tag), "%p (%zu bytes) was overwritten",
          (void *)slot->block, slot->size);
    CHECK(malloc_usable_size(slot->block) == slot->usable, "%p changed size", (void *)slot->block);
}

static inline void record(Slot *slot, void *block, size_t size, size_t alignment, uint64_t *seed)
{
    CHECK(block && (uintptr_t)block % alignment == 0 && (uintptr_t)block % 16 == 0,
          "%zu bytes aligned to %zu gave %p", size, alignment, block);
    slot->block = block;
    slot->size = size;
    slot->usable = malloc_usable_size(block);
    CHECK(slot->usable >= size, "%zu bytes gave only %zu", size, slot->usable);
    slot->tag = 1 + next_random(seed) % 255;
    memset(block, slot->tag, slot->usable);
}

static inline void fill_slot(Slot *slot, uint64_t *seed)
{
    size_t size = random_size(seed), alignment = 1;
    uint64_t choice = next_random(seed) % 16;
    void *block;
    if (choice == 0) {
        alignment <<= next_random(seed) % 18;
        block = aligned_alloc(alignment, size);
    } else if (choice < 4) {
        block = calloc(1, size);
        CHECK(block && all_bytes(block, size, 0), "calloc(1, %zu) is not zero", size);
    } else {
        block = malloc(size);
    }
    record(slot, block, size, alignment, seed);
}

static inline void empty_slot(Slot *slot)
{
    check_slot(slot);
    free(slot->block);
    slot->block = NULL;
}

static inline void resize_slot(Slot *slot, uint64_t *seed)
{
    check_slot(slot);
    size_t near = slot->size * (12 + next_random(seed) % 9) / 16;
    size_t size = 1 + (next_random(seed) % 2 ? near : random_size(seed));
    void *block = realloc(slot->block, size);
    CHECK(block && all_bytes(block, size < slot->usable ? size : slot->usable, slot->tag),
          "realloc from %zu to %zu lost bytes", slot->size, size);
    record(slot, block, size, 1, seed);
}

/* One operation. `filling` is the percentage of visits to an empty slot that fill it. */
static inline void random_operation(uint64_t *seed, unsigned filling)
{
    Slot *slot = &slots[next_random(seed) % SLOTS];
    if (atomic_exchange(&slot->busy, true))
        return;
    uint64_t roll = next_random(seed) % 100;
    if (!slot->block) {
        if (roll < filling)
            fill_slot(slot, seed);
    } else if (roll < 25) {
        resize_slot(slot, seed);
    } else {
        empty_slot(slot);
    }
    slot->busy = false;
}

#endif
