/* The loops that arenas.c runs on our C interface and obstack, and arenas.cpp on std::pmr. They are
 * inlined, so each allocator is called directly. */
#ifndef ARENA_PATTERNS_H
#define ARENA_PATTERNS_H

#include "workload.h"

#define PATTERN static inline __attribute__((always_inline)) uint64_t

enum { LIVE = 10000, POOL_BLOCK = 48 };

typedef void *allocate_function(size_t size);
typedef void free_function(void *block, size_t size);

static void *blocks[LIVE];

/* Frames of LIVE blocks of 16 to 128 bytes, which are read and then dropped together. */
PATTERN frames(size_t calls, allocate_function *allocate, void (*drop_all)(void)) {
    uint64_t random = 1, sum = 0;
    static unsigned char sizes[LIVE];
    for (size_t i = 0; i < LIVE; i++) sizes[i] = (unsigned char)(16 + random_below(&random, 113));
    for (size_t round = 0; round < calls / LIVE; round++) {
        for (size_t i = 0; i < LIVE; i++) blocks[i] = stamp(allocate(sizes[i]), sizes[i]);
        for (size_t i = 0; i < LIVE; i += 16) sum += stamped_size(blocks[i]);
        drop_all();
    }
    return sum;
}

/* LIVE blocks of one size are allocated, and then freed one by one. */
PATTERN batches(size_t calls, allocate_function *allocate, free_function *release) {
    uint64_t sum = 0;
    for (size_t round = 0; round < calls / LIVE; round++) {
        for (size_t i = 0; i < LIVE; i++) blocks[i] = stamp(allocate(POOL_BLOCK), POOL_BLOCK);
        for (size_t i = 0; i < LIVE; i++) {
            sum += stamped_size(blocks[i]);
            release(blocks[i], POOL_BLOCK);
        }
    }
    return sum;
}

/* Random replacement among LIVE blocks of `low` to `high` bytes. */
PATTERN replace(size_t calls, size_t low, size_t high, allocate_function *allocate, free_function *release) {
    uint64_t random = 1, sum = 0;
    for (size_t i = 0; i < LIVE; i++) blocks[i] = stamp(allocate(low), low);
    while (calls--) {
        void **slot = &blocks[random_below(&random, LIVE)];
        size_t old_size = stamped_size(*slot), size = low + random_below(&random, high - low + 1);
        sum += old_size;
        release(*slot, old_size);
        *slot = stamp(allocate(size), size);
    }
    return sum;
}

#endif
