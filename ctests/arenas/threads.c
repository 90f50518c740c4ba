/* Threads trade the blocks of shared pools and create allocators, while the main thread forks. */
#include "family.h"

#include <stdatomic.h>

enum { THREADS = 4, SLOTS = 2000, FORKS = 100 };

/* Only a pool without a budget has a cache per thread. */
static tide_pool *pools[2];
static _Atomic(size_t *) slots[2][SLOTS];
static atomic_bool stop;

static void put(size_t which, size_t slot, size_t *block)
{
    if (block)
        block[0] = block[2] = slot;
    size_t *old = atomic_exchange(&slots[which][slot], block);
    CHECK(!old || (old[0] == slot && old[2] == slot), "a block had two owners");
    tide_pool_free(pools[which], old);
}

/* Runs of allocations and of frees, long enough to empty and to overfill a cache. */
static void trade(uint64_t *seed)
{
    for (size_t run = 0; run < 4; run++) {
        size_t which = run / 2;
        for (int i = 0; i < 300; i++) {
            size_t *block = run % 2 ? NULL : tide_pool_allocate(pools[which]);
            CHECK(block || run % 2, "no block");
            put(which, next_random(seed) % SLOTS, block);
        }
    }
    for (int i = 0; i < 50; i++) {
        struct member member = create(next_random(seed) % KINDS, &(tide_options){.budget = 4096});
        CHECK(member.whole && allocate(&member, SIZE, ALIGNMENT), "cannot create");
        destroy(&member);
    }
}

static void *trade_once(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    trade(&seed);
    return NULL;
}

static void *keep_trading(void *argument)
{
    for (uint64_t seed = (uintptr_t)argument; !stop;)
        trade(&seed);
    return NULL;
}

int main(int argc, char **argv)
{
    pools[0] = tide_pool_create_shared(NULL, SIZE, ALIGNMENT);
    pools[1] = tide_pool_create_shared(&(tide_options){.budget = 2 * SLOTS * SIZE}, SIZE, ALIGNMENT);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = spawn(keep_trading, (void *)i);
    for (uintptr_t i = 0; i < FORKS; i++) {
        if (argument_is(argc, argv, 1, "fork")) {
            pid_t child = fork();
            if (child == 0) {
                trade_once((void *)i);
                on_new_thread(trade_once, (void *)i);
                _exit(0);
            }
            reap(child);
        }
        on_new_thread(trade_once, (void *)i);
    }
    stop = true;
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);

    for (size_t which = 0; which < 2; which++) {
        for (size_t slot = 0; slot < SLOTS; slot++)
            put(which, slot, NULL);
        tide_usage usage = tide_usage_of(pools[which]);
        CHECK(usage.used == 0, "%zu bytes are still in use", usage.used);
        CHECK_AT_MOST(usage.held, 128 * KIB, "held after threads came and went");
        tide_pool_destroy(pools[which]);
    }
    CHECK_HEAP();
}
