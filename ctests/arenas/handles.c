/* What a compacting heap's handles cost, and how they fare at the edges. Argument: the case. */
#include "check.h"

#include <tidemalloc.h>

static tide_compacting_heap *heap;
static uint64_t seed = 1;

static tide_handle make(size_t size, size_t alignment)
{
    tide_handle handle = tide_compacting_allocate(heap, size, alignment);
    CHECK(handle.id, "no block of %zu bytes", size);
    memcpy(tide_compacting_pin(heap, handle), &handle, sizeof handle);
    tide_compacting_unpin(heap, handle);
    return handle;
}

static void check(tide_handle handle, size_t alignment)
{
    void *block = tide_compacting_pin(heap, handle);
    CHECK(block && (uintptr_t)block % alignment == 0 && !memcmp(block, &handle, sizeof handle), "a block is lost");
    tide_compacting_unpin(heap, handle);
}

static tide_handle *handle_table(size_t count) { return memset(pointer_table(count), 0, count * sizeof(tide_handle)); }

static void compact(void)
{
    while (tide_compacting_step(heap, 100000)) {}
}

/* Half of many small blocks are freed. The tables count, and nothing is trimmed. */
static void small_blocks(void)
{
    enum { BLOCKS = 600000, BLOCK = 96 };
    tide_handle *handles = handle_table(BLOCKS);
    long baseline = resident_bytes(), live = 0;
    heap = tide_compacting_create(&(tide_options){.budget = 256 * MIB});
    for (size_t i = 0; i < BLOCKS; i++)
        handles[i] = make(BLOCK, 16);
    for (size_t i = 0; i < BLOCKS; i++)
        if (next_random(&seed) % 2)
            tide_compacting_free(heap, handles[i]), handles[i].id = 0;
    compact();
    for (size_t i = 0; i < BLOCKS; i++)
        if (handles[i].id)
            check(handles[i], 16), live += BLOCK;
    CHECK_AT_MOST(resident_bytes() - baseline, live * 11 / 10, "resident when compacted");
}

/* With no step, or with a pass left half done, gaps are reused and the tables do not grow. */
static void endless_churn(void)
{
    enum { LIVE = 2000, STEPS = 1500000 };
    tide_handle *handles = handle_table(LIVE), first = {0};
    heap = tide_compacting_create(&(tide_options){.budget = LIVE * 32});
    long baseline = resident_bytes();
    for (size_t step = 0; step < STEPS; step++) {
        /* Low places are seldom replaced, which leaves lone survivors all along the table. */
        size_t place = step < LIVE ? step : LIVE - 1 - next_random(&seed) % (step % 300 ? 10 : LIVE);
        if (handles[place].id)
            check(handles[place], 16);
        tide_compacting_free(heap, handles[place]);
        first = first.id ? first : handles[place];
        handles[place] = make(32, 16);
        if (step == STEPS / 2)
            tide_compacting_step(heap, 1);
        CHECK(!tide_compacting_pin(heap, first), "an old handle came back to life");
    }
    CHECK_AT_MOST(resident_bytes() - baseline, 2 * MIB, "resident after churn");
    for (int bit = 0; bit < 64; bit++)
        CHECK(!tide_compacting_pin(heap, (tide_handle){handles[0].id ^ 1ull << bit}), "a damaged handle passed");
}

/* Freeing works when the tables cannot grow, and a later pass recovers the room. */
static void no_memory_for_tables(void)
{
    enum { BLOCKS = 100000, BLOCK = 40 };
    tide_handle *handles = handle_table(BLOCKS);
    heap = tide_compacting_create(&(tide_options){.budget = BLOCKS * BLOCK});
    for (size_t i = 0; i < BLOCKS; i++)
        handles[i] = make(BLOCK, 8);
    tide_set_limit(1);
    for (size_t i = 0; i < BLOCKS; i += 2) {
        tide_compacting_free(heap, handles[i]);
        CHECK(!tide_compacting_pin(heap, handles[i]) && errno == ESTALE, "a freed handle is live");
    }
    compact();
    tide_set_limit(0);
    compact();
    CHECK(tide_usage_of(heap).held == BLOCKS / 2 * BLOCK, "%zu bytes held", tide_usage_of(heap).held);
    for (size_t i = 1; i < BLOCKS; i += 2)
        check(handles[i], 8);
}

/* Blocks come, go and are pinned between small steps, in more places than a pass sorts at once. */
static void busy_frames(void)
{
    enum { BLOCKS = 30000, FRAMES = 20000 };
    tide_handle *handles = handle_table(BLOCKS);
    heap = tide_compacting_create(&(tide_options){.budget = 256 * MIB});
    for (size_t i = 0; i < BLOCKS; i++)
        handles[i] = make(8 + next_random(&seed) % 200, 8);
    for (size_t frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < 10; i++) {
            tide_handle *place = &handles[next_random(&seed) % BLOCKS], old = *place;
            check(old, 8);
            tide_compacting_free(heap, old);
            *place = make(8 + next_random(&seed) % (next_random(&seed) % 100 ? 200 : 50000), 8);
            CHECK(!tide_compacting_pin(heap, old), "an old handle came back to life");
        }
        tide_handle pinned = handles[next_random(&seed) % BLOCKS];
        void *address = tide_compacting_pin(heap, pinned);
        tide_compacting_step(heap, next_random(&seed) % 20000);
        CHECK(tide_compacting_pin(heap, pinned) == address, "a pinned block moved");
        tide_compacting_unpin(heap, pinned), tide_compacting_unpin(heap, pinned);
    }
    compact();
    CHECK(tide_usage_of(heap).held == tide_usage_of(heap).used, "gaps remain");
    for (size_t i = 0; i < BLOCKS; i++)
        check(handles[i], 8);
}

/* Pins nest to the stated depth, and only the last unpin lets the block slide. */
static void nested_pins(void)
{
    heap = tide_compacting_create(&(tide_options){.budget = MIB});
    tide_handle low = make(64, 8), high = make(64, 8);
    tide_compacting_free(heap, low);
    size_t pins = 0;
    while (tide_compacting_pin(heap, high))
        pins++;
    CHECK(pins == 65535 && errno == ENOMEM, "%zu pins", pins);
    for (; pins; pins--) {
        compact();
        CHECK(tide_usage_of(heap).held == 128, "a pinned block moved");
        tide_compacting_unpin(heap, high);
    }
    compact();
    CHECK(tide_usage_of(heap).held == 64, "an unpinned block stayed");
}

/* The largest regions count in coarser units. Only a few of these pages are touched. */
static void vast_region(void)
{
    size_t size = ((size_t)32 << 30) - 1;
    void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(buffer != MAP_FAILED, "no address space");
    heap = tide_compacting_create(&(tide_options){.buffer = buffer, .buffer_size = size});
    tide_handle low = make(size - MIB, 8), plain = make(9, 8), aligned = make(40000, 4096);
    check(plain, 8), check(aligned, 4096);
    tide_compacting_free(heap, low);
    compact();
    check(plain, 8), check(aligned, 4096);
    CHECK(tide_usage_of(heap).held == 4096 + 40000, "%zu bytes held", tide_usage_of(heap).held);
    check(make(8, (size_t)16 << 30), (size_t)16 << 30);
}

int main(int argc, char **argv)
{
    (argument_is(argc, argv, 1, "small")   ? small_blocks
     : argument_is(argc, argv, 1, "churn") ? endless_churn
     : argument_is(argc, argv, 1, "limit") ? no_memory_for_tables
     : argument_is(argc, argv, 1, "frames") ? busy_frames
     : argument_is(argc, argv, 1, "pins")  ? nested_pins
                                           : vast_region)();
    tide_compacting_destroy(heap);
    CHECK_HEAP();
    return 0;
}
