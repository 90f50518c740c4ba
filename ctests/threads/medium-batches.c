/* Threads allocate medium blocks in batches and free them in order, which cuts and joins them with no
 * lock. Some go to other threads, whose merges meet those changes, while the main thread checks the
 * heap and trims it. Arguments: threads, and the greatest size. */
#include "check.h"

#include <stdatomic.h>

enum { ROUNDS = 500, BATCH = 200, SLOTS = 64, MOST_THREADS = 16 };

static _Atomic(size_t *) passed[SLOTS];
static atomic_size_t running;
static size_t thread_count, greatest;

static size_t *take(size_t size)
{
    size_t *block = malloc(size);
    CHECK(block, "malloc(%zu) failed", size);
    block[0] = size;
    block[size / sizeof *block - 1] = (size_t)block;
    return block;
}

static void give_back(size_t *block)
{
    if (!block)
        return;
    CHECK(malloc_usable_size(block) >= block[0], "%p has shrunk", (void *)block);
    CHECK(block[block[0] / sizeof *block - 1] == (size_t)block, "%p overlaps another", (void *)block);
    free(block);
}

static void *work(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    size_t *blocks[BATCH];
    for (int round = 0; round < ROUNDS; round++) {
        const size_t count = 1 + next_random(&seed) % BATCH, manner = next_random(&seed);
        size_t size = 0;
        for (size_t i = 0; i < count; i++) {
            if (i == 0 || manner & 1)
                size = 1025 + next_random(&seed) % (greatest - 1024);
            blocks[i] = take(size);
            if (manner & 2 && next_random(&seed) % 8 == 0)
                blocks[i] = atomic_exchange(&passed[next_random(&seed) % SLOTS], blocks[i]);
        }
        for (size_t i = 0; i < count; i++) {
            size_t *block = blocks[manner & 4 ? i : count - 1 - i];
            give_back(block);
            /* With other threads about, one of them may have the address by now. */
            CHECK(thread_count > 1 || !block || !tide_locate(block).start, "%p counts as live", (void *)block);
        }
    }
    running--;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    running = thread_count = number_argument(argc, argv, 1);
    greatest = number_argument(argc, argv, 2);
    for (size_t i = 0; i < thread_count; i++)
        threads[i] = spawn(work, (void *)(i + 1));
    for (unsigned turn = 0; running; turn++) {
        CHECK_HEAP();
        if (turn % 64 == 0)
            malloc_trim(0);
    }
    for (size_t i = 0; i < thread_count; i++)
        join(threads[i]);
    for (size_t i = 0; i < SLOTS; i++)
        give_back(passed[i]);
    malloc_trim(0);
    CHECK_HEAP();
    CHECK_AT_MOST(tide_committed(), 256 * KIB, "what is left");
    return 0;
}
