/* compaction handles|pointers LOW HIGH KEPT: fills 128 MiB with blocks of LOW to HIGH bytes, keeps
 * KEPT in a hundred at random, and packs those: in a compacting heap, or in the ordinary heap with
 * tide_should_move and tide_move. RSS is the growth since the start, so it includes our tables. */
#include "workload.h"

#include <fcntl.h>
#include <malloc.h>
#include <tidemalloc.h>

static const size_t FILLED = 128 * MIB, STEP = 256 * KIB;

static tide_compacting_heap *heap;
static union block {
    tide_handle handle;
    void *pointer;
} *blocks;
static size_t count;

static double resident_bytes(void) {
    char text[2048] = "";
    int file = open("/proc/self/smaps_rollup", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && strstr(text, "Anonymous:"));
    close(file);
    return atof(strstr(text, "Anonymous:") + strlen("Anonymous:")) * KIB;
}

static union block allocate(size_t size) {
    if (!heap) return (union block){.pointer = take_filled(size)};
    tide_handle handle = tide_compacting_allocate(heap, size, 8);
    stamp(tide_compacting_pin(heap, handle), size);
    tide_compacting_unpin(heap, handle);
    return (union block){handle};
}

static size_t release(union block *block) {
    union block old = *block;
    block->pointer = NULL;
    if (!heap || !old.pointer) return give_back(old.pointer);
    size_t size = stamped_size(tide_compacting_pin(heap, old.handle));
    tide_compacting_unpin(heap, old.handle);
    tide_compacting_free(heap, old.handle);
    return size;
}

static void compact(double live) {
    uint64_t steps = 1, start = nanoseconds();
    while (tide_compacting_step(heap, STEP)) steps++;
    print_metric("mean-step-us", (double)(nanoseconds() - start) / 1000 / (double)steps);
    print_metric("held-over-live", (double)tide_usage_of(heap).held / live);
}

static void move_sparse_blocks(void) {
    size_t moved = 0, kept = 0;
    for (size_t i = 0; i < count; i++) {
        void *old = blocks[i].pointer;
        if (old && tide_should_move(old)) blocks[i].pointer = tide_move(old);
        kept += old != NULL;
        moved += blocks[i].pointer != old;
    }
    print_metric("moved-percent", 100.0 * (double)moved / (double)kept);
    malloc_trim(0);
}

int main(int, char **argv) {
    size_t low = number_argument(argv, 2), high = number_argument(argv, 3), kept = number_argument(argv, 4);
    size_t table_size = FILLED / low * sizeof *blocks, live = 0;
    blocks = memset(map_table(table_size), 0, table_size);
    double baseline = resident_bytes();
    if (!strcmp(argv[1], "handles")) CHECK((heap = tide_compacting_create(&(tide_options){.budget = 2 * FILLED})));

    uint64_t random = 1;
    while (live < FILLED) {
        size_t size = random_size(&random, low, high);
        blocks[count++] = allocate(size);
        live += size;
    }
    for (size_t i = 0; i < count; i++)
        if (random_below(&random, 100) >= kept) live -= release(&blocks[i]);
    /* So that moving gets no credit for pages that were already empty. */
    malloc_trim(0);
    print_metric("rss-over-live-before", (resident_bytes() - baseline) / (double)live);
    if (heap)
        compact((double)live);
    else
        move_sparse_blocks();
    print_metric("rss-over-live-after", (resident_bytes() - baseline) / (double)live);

    for (size_t i = 0; i < count; i++) live -= release(&blocks[i]);
    CHECK(live == 0);
    print_result(count);
}
