/* growth LIVE SMALLEST LARGEST: builds LIVE blocks, replaces a random tenth and frees them all, so
 * the mix of calls is the same at every size. Only a block's first word is written, which lets
 * the heap be bigger than memory. */
#include "workload.h"

/* Callgrind counts the instructions inside these two. */
__attribute__((noipa)) static void *counted_malloc(size_t size) { return malloc(size); }
__attribute__((noipa)) static void counted_free(void *block) { free(block); }

static size_t *take_numbered(size_t size, size_t number) {
    size_t *block = counted_malloc(size);
    CHECK(block);
    *block = number;
    return block;
}

static void give_back_numbered(size_t *block, size_t number) {
    CHECK(*block == number);
    counted_free(block);
}

int main(int, char **argv) {
    size_t live = number_argument(argv, 1), low = number_argument(argv, 2), high = number_argument(argv, 3);
    size_t **blocks = map_table(live * sizeof *blocks), calls = 2 * (live + live / 10);
    uint64_t random = 1, start = nanoseconds();
    for (size_t i = 0; i < live; i++) blocks[i] = take_numbered(random_size(&random, low, high), i);
    for (size_t step = 0; step < live / 10; step++) {
        size_t i = random_below(&random, live);
        give_back_numbered(blocks[i], i);
        blocks[i] = take_numbered(random_size(&random, low, high), i);
    }
    for (size_t i = 0; i < live; i++) give_back_numbered(blocks[i], i);
    print_metric("ns-per-call", (double)(nanoseconds() - start) / (double)calls);
    printf("calls %zu\n", calls);
}
