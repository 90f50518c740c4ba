/* buddy DEPTH LIVE: in a region of 2^DEPTH units, replaces random blocks among LIVE. With one
 * live block, every call splits or merges through all the levels, which is the worst case. */
#include "workload.h"

#include <tidemalloc.h>

enum { STEPS = 20000 };

__attribute__((noinline)) static void *counted_replace(tide_buddy *buddy, void *block, size_t size) {
    tide_buddy_free(buddy, block);
    return tide_buddy_allocate(buddy, size, 16);
}

int main(int, char **argv) {
    size_t depth = number_argument(argv, 1), live = number_argument(argv, 2);
    tide_buddy *buddy = tide_buddy_create(&(tide_options){.budget = (size_t)16 << depth});
    CHECK(buddy);
    void **blocks = map_table(live * sizeof *blocks);
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < 2 * live + STEPS; step++) {
        void **slot = &blocks[step < live ? step : random_below(&random, live)];
        size_t size = live == 1 ? 16 : random_size(&random, 16, 512);
        sum += *slot ? stamped_size(*slot) : 0;
        if (step < 2 * live) {
            tide_buddy_free(buddy, *slot);
            *slot = stamp(tide_buddy_allocate(buddy, size, 16), size);
        } else {
            *slot = stamp(counted_replace(buddy, *slot, size), size);
        }
    }
    printf("calls %d\n", 2 * STEPS);
    print_result(sum);
}
