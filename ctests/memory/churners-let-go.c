/* Threads replace blocks for a while, free them all, and sleep. Each was a loop, and may keep
 * what it was reusing, but only until some other thread allocates and frees a little.
 * Arguments: KiB in each thread; least and greatest block size. */
#include "check.h"

enum { THREADS = 128, TURNS = 20, THREAD_COST = 32 << 10 };

static size_t least, greatest, count;
static pthread_barrier_t all;

static void *work(void *table)
{
    void **block = table;
    uint64_t seed = (uintptr_t)table;
    for (size_t step = 0; step < count * TURNS; step++) {
        void **slot = &block[step < count ? step : next_random(&seed) % count];
        free(*slot);
        *slot = filled(least + next_random(&seed) % (greatest - least + 1));
    }
    pthread_barrier_wait(&all);
    for (size_t i = 0; i < count; i++)
        free(block[i]);
    pthread_barrier_wait(&all);
    sleep_forever();
}

int main(int argc, char **argv)
{
    size_t each = number_argument(argc, argv, 1) * KIB;
    least = number_argument(argc, argv, 2);
    greatest = number_argument(argc, argv, 3);
    count = each / ((least + greatest) / 2);
    void **block = pointer_table(THREADS * count);
    pthread_barrier_init(&all, NULL, THREADS + 1);

    long base = resident_bytes();
    for (size_t thread = 0; thread < THREADS; thread++)
        spawn(work, block + thread * count);
    pthread_barrier_wait(&all);
    pthread_barrier_wait(&all);
    long limit = THREADS * (each / 20 + THREAD_COST) + 2 * MIB;
    /* 2,000 pairs a second, for at most ten seconds. */
    for (int tick = 0; tick < 200 && resident_bytes() - base > limit; tick++) {
        for (int i = 0; i < 100; i++)
            free(filled(48));
        usleep(50000);
    }
    CHECK_AT_MOST(resident_bytes() - base, limit, "kept");
    CHECK_HEAP();
    return 0;
}
