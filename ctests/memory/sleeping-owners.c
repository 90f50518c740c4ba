/* Threads build a heap, replace some of it, and sleep. Once another thread has freed their blocks,
 * and with no further call, resident memory is at most 5% of the peak plus 2 MiB.
 * Arguments: threads; least and greatest block size; replacements per block. */
#include "check.h"

#include <semaphore.h>

enum { EACH = 4 << 20 };

static size_t least, greatest, count, turns;
static sem_t built;

static void *build(void *table)
{
    void **block = table;
    uint64_t seed = (uintptr_t)table;
    for (size_t step = 0; step < count * (1 + turns); step++) {
        void **slot = &block[step < count ? step : next_random(&seed) % count];
        free(*slot);
        *slot = filled(least + next_random(&seed) % (greatest - least + 1));
    }
    sem_post(&built);
    sleep_forever();
}

int main(int argc, char **argv)
{
    size_t threads = number_argument(argc, argv, 1);
    least = number_argument(argc, argv, 2);
    greatest = number_argument(argc, argv, 3);
    turns = number_argument(argc, argv, 4);
    count = EACH / ((least + greatest) / 2);
    void **block = pointer_table(threads * count);
    sem_init(&built, 0, 0);

    long base = resident_bytes();
    for (size_t thread = 0; thread < threads; thread++) {
        spawn(build, block + thread * count);
        sem_wait(&built);
    }
    /* A loop's allowance lapses, and the last thread falls asleep. */
    sleep(2);
    for (size_t i = 0; i < threads * count; i++)
        free(block[i]);
    CHECK_AT_MOST(resident_bytes() - base, threads * EACH / 20 + 2 * MIB, "kept");
    CHECK_HEAP();
    return 0;
}
