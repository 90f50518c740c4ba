/* After a burst is freed, and with no further call, resident memory is at most the pages that the
 * survivors touch, plus 5% of the peak, plus 2 MiB.
 * Arguments: MiB in a burst; 1 in how many survive; least and greatest block size; `ordered` or
 * `random` frees; whether the blocks are the freeing thread's `own`, or those of a `sleeping` or
 * `exited` one; number of bursts. */
#include "survivors.h"

#include <semaphore.h>

static size_t peak, least, greatest, count;
static void **block;
static uint64_t seed = 1;
static sem_t allocated;

static void *allocate(void *then_sleep)
{
    count = 0;
    for (size_t bytes = 0, size; bytes < peak; bytes += size) {
        size = least + next_random(&seed) % (greatest - least + 1);
        block[count++] = sized_block(size);
    }
    sem_post(&allocated);
    if (then_sleep)
        sleep_forever();
    return NULL;
}

static void shuffle(void)
{
    for (size_t i = count; i > 1; i--) {
        size_t other = next_random(&seed) % i;
        void *moved = block[other];
        block[other] = block[i - 1];
        block[i - 1] = moved;
    }
}

int main(int argc, char **argv)
{
    peak = number_argument(argc, argv, 1) * MIB;
    size_t one_in = number_argument(argc, argv, 2), bursts = number_argument(argc, argv, 7);
    least = number_argument(argc, argv, 3);
    greatest = number_argument(argc, argv, 4);
    size_t most_blocks = peak / ((least + greatest) / 2) * 5 / 4 + 64, survivor_count = 0;
    block = pointer_table(most_blocks);
    void **survivor = pointer_table((most_blocks / one_in + 1) * bursts);
    sem_init(&allocated, 0, 0);

    long base = resident_bytes();
    for (size_t burst = 0; burst < bursts; burst++) {
        if (burst > 0)
            sleep(2);
        if (argument_is(argc, argv, 6, "own"))
            allocate(NULL);
        else if (argument_is(argc, argv, 6, "exited"))
            on_new_thread(allocate, NULL);
        else
            spawn(allocate, &allocated);
        sem_wait(&allocated);
        if (argument_is(argc, argv, 5, "random"))
            shuffle();
        for (size_t i = 0; i < count; i++)
            if (i % one_in == one_in / 2)
                survivor[survivor_count++] = block[i];
            else
                free(block[i]);
        long kept = resident_bytes() - base;
        CHECK_AT_MOST(kept, touched_bytes(survivor, survivor_count) + peak / 20 + 2 * MIB, "kept");
    }
    CHECK_HEAP();
    return 0;
}
