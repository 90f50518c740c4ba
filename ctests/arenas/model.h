/* The shadow model that the allocators are run against: the set of live blocks. Every byte of a
 * block holds the block's own value, so any overlap or stray write shows when it is freed.
 *
 * A program takes SEED and BACKING, which is heap, budget, buffer or spill (buffer, then heap).
 * A third argument says that it runs under checking. */
#ifndef TIDEMALLOC_MODEL_H
#define TIDEMALLOC_MODEL_H

#include "check.h"

#include <tidemalloc_inline.h>

#ifndef UNCHECKED
#define UNCHECKED false
#endif

enum { STEPS = 40000, MOST_BLOCKS = 2000, BUDGET = 200000 };

struct block {
    unsigned char *start;
    size_t size, alignment;
    unsigned char value;
    tide_handle handle;
};

struct model {
    struct block blocks[MOST_BLOCKS];
    size_t count, bytes;
};

static uint64_t seed;
static tide_options options = {.name = "model", .unchecked = UNCHECKED};
/* Under checking, blocks are stand-ins, whose addresses say nothing about the allocator. */
static bool real_addresses;
static size_t refusals;

static inline size_t below(size_t limit) { return next_random(&seed) % limit; }

/* Mostly small, and now and then far larger. */
static inline size_t random_size(void) { return below((size_t)1 << below(15)); }

static inline size_t random_alignment(void) { return (size_t)1 << below(below(20) ? 5 : 14); }

static inline void start_model(int argc, char **argv)
{
    seed = number_argument(argc, argv, 1);
    real_addresses = argc < 4;
    if (argument_is(argc, argv, 2, "budget") || argument_is(argc, argv, 2, "spill"))
        options.budget = BUDGET;
    if (argument_is(argc, argv, 2, "buffer") || argument_is(argc, argv, 2, "spill")) {
        /* Aligned, so that what fits does not vary with where the program is loaded. */
        static _Alignas(8192) unsigned char buffer[BUDGET + 64];
        options.buffer = buffer + below(64);
        options.buffer_size = options.budget ? BUDGET / 10 : BUDGET;
    }
}

static inline bool is_limited(void) { return options.budget || options.buffer; }

static inline void check_place(const void *start, size_t size, size_t alignment)
{
    CHECK((uintptr_t)start % alignment == 0, "%p is not aligned to %zu", start, alignment);
    if (options.buffer && !options.budget && real_addresses) {
        size_t offset = (uintptr_t)start - (uintptr_t)options.buffer;
        CHECK(offset < BUDGET && offset + size <= BUDGET, "%p is outside the buffer", start);
    }
}

/* Adds the result of an allocation, and says whether it was a block. */
static inline bool add(struct model *model, void *start, size_t size, size_t alignment)
{
    if (!start) {
        CHECK(is_limited() && errno == ENOMEM, "%zu bytes were refused: %s", size, strerror(errno));
        refusals++;
        return false;
    }
    check_place(start, size, alignment);
    CHECK(model->count < MOST_BLOCKS, "the model is full");
    unsigned char value = (unsigned char)below(256);
    model->blocks[model->count++] = (struct block){memset(start, value, size), size, alignment, value, {0}};
    model->bytes += size;
    return true;
}

static inline void check_contents(const struct block *block)
{
    CHECK(all_bytes(block->start, block->size, block->value), "a live block was overwritten");
}

static inline struct block forget(struct model *model, size_t index)
{
    struct block block = model->blocks[index];
    model->blocks[index] = model->blocks[--model->count];
    model->bytes -= block.size;
    return block;
}

/* Takes out a block that is about to be freed. */
static inline struct block take(struct model *model, size_t index)
{
    check_contents(&model->blocks[index]);
    return forget(model, index);
}

static inline void take_down_to(struct model *model, size_t count)
{
    while (model->count > count)
        take(model, model->count - 1);
}

/* Alternates between filling and emptying, so that both extremes are reached. */
static inline bool should_allocate(const struct model *model, size_t step)
{
    size_t chance = step / 5000 % 2 ? 30 : 70;
    return model->count == 0 || (model->count < MOST_BLOCKS && below(100) < chance);
}

static inline void check_usage(const void *allocator, size_t live_bytes)
{
    tide_usage usage = tide_usage_of(allocator);
    CHECK(live_bytes <= usage.used && usage.used <= usage.held && usage.held <= usage.budget,
          "live %zu, used %zu, held %zu, budget %zu", live_bytes, usage.used, usage.held, usage.budget);
    CHECK(is_limited() ? usage.budget <= BUDGET : usage.budget == SIZE_MAX, "budget %zu", usage.budget);
}

static inline void check_empty(const void *allocator)
{
    CHECK(tide_usage_of(allocator).used == 0, "%zu bytes in use", tide_usage_of(allocator).used);
}

static inline int finish_model(void)
{
    CHECK(refusals > 0 || !is_limited(), "the limit was never reached");
    CHECK_HEAP();
    /* Lets two runs be compared. */
    say(1, "%zu refusals", refusals);
    return 0;
}

#endif
