/* 256 threads on at most two cores are often preempted while they hold a lock. All must finish. */
#include "check.h"

#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 256, ROUNDS = 20 };

static pthread_barrier_t start;
static _Atomic(void *) traded[16];

static void *work(void *argument)
{
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        churn();
        for (size_t i = 0; i < COUNT(traded); i++) {
            size_t size = (size_t)8 << i;
            void *block = atomic_exchange(&traded[i], filled(size));
            CHECK(!block || all_bytes(block, size, FILL), "a traded block was damaged");
            free(block);
        }
    }
    return argument;
}

static void keep_two_cores(void)
{
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0, "cannot read the affinity");
    for (int core = 0; CPU_COUNT(&cores) > 2; core++)
        CPU_CLR(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0, "cannot set the affinity");
}

int main(void)
{
    keep_two_cores();
    pthread_t thread[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        thread[i] = spawn(work, NULL);
    for (int i = 0; i < THREADS; i++)
        join(thread[i]);
    CHECK_HEAP();
    return 0;
}
