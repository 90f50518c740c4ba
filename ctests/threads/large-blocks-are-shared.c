/* Threads reuse, trade and grow large blocks while another purges, checks the heap and forks. No
 * block may be handed out twice or lose a page. The argument says how many sizes in 64 are random:
 * those that repeat are leased, and the others take a lock. */
#include "check.h"

#include <stdatomic.h>

enum { WORKERS = 4, STEPS = 6000, HELD = 3 };

static _Atomic(size_t *) traded;
static atomic_int working = WORKERS;
static size_t varied;

/* A block starts with its size and a mark, which it repeats every 64 KiB. */
static size_t *mark(size_t *block, size_t size, size_t value)
{
    CHECK(block, "out of memory");
    block[0] = size;
    for (size_t at = 1; at < size / sizeof *block; at += 8 * KIB)
        block[at] = value;
    return block;
}

static size_t *checked(size_t *block)
{
    for (size_t at = 1; block && at < block[0] / sizeof *block; at += 8 * KIB)
        CHECK(block[at] == block[1] && block[at], "a block is damaged");
    return block;
}

static void *work(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    size_t *held[HELD] = {0};
    /* Calls with nothing in between make the threads collide, and spread over shards. */
    for (int step = 0; step < 10 * STEPS; step++)
        free(opaque(malloc(128 * KIB + next_random(&random) % (varied * 32 * KIB))));
    for (int step = 0; step < STEPS; step++) {
        size_t **slot = &held[step % HELD], value = next_random(&random) | 1, choice = value / 2 % 64;
        size_t size = choice < varied ? 128 * KIB + value % (choice < 4 ? 6 * MIB : 256 * KIB)
                                      : 128 * KIB << step % HELD;
        if (choice < 2 && *slot) {
            size_t first = checked(*slot)[1];
            *slot = realloc(*slot, size);
            CHECK(*slot && (*slot)[1] == first, "realloc lost the contents");
        } else {
            free(checked(choice % 8 == 7 ? atomic_exchange(&traded, *slot) : *slot));
            *slot = choice % 16 == 5 ? calloc(1, size) : malloc(size);
            CHECK(choice % 16 != 5 || (*slot && all_bytes(*slot, size, 0)), "calloc left data");
        }
        mark(*slot, size, value);
    }
    for (int i = 0; i < HELD; i++)
        free(checked(held[i]));
    working--;
    return NULL;
}

int main(int argc, char **argv)
{
    varied = number_argument(argc, argv, 1);
    pthread_t workers[WORKERS];
    for (uintptr_t i = 0; i < WORKERS; i++)
        workers[i] = spawn(work, (void *)(i + 1));
    while (working) {
        malloc_trim(0);
        usleep(2000);
        pid_t child = fork();
        if (child == 0) {
            free(checked(traded));
            for (int round = 0; round < 4; round++)
                free(filled(256 * KIB));
            CHECK_HEAP();
            _exit(0);
        }
        reap(child);
    }
    for (int i = 0; i < WORKERS; i++)
        join(workers[i]);
    free(checked(traded));
    CHECK_HEAP();
    malloc_trim(0);
    CHECK_AT_MOST(tide_committed(), MIB, "committed at the end");
    return 0;
}
