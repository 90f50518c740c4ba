/* Key destructors may allocate and free in every round, including the last, when
 * the allocator has already torn the thread down or has never seen it. That must
 * work, and 3000 such threads with nothing live must leave under 8 MiB behind. */
#include "check.h"

#include <limits.h>

enum { THREADS = 3000, BLOCKS = 200 };

static pthread_key_t key;
static __thread int round_number, last_round_only;
static int finished;

static void destructor(void *value)
{
    int last = ++round_number == PTHREAD_DESTRUCTOR_ITERATIONS;
    if (last || !last_round_only) {
        void *block[BLOCKS];
        for (int i = 0; i < BLOCKS; i++)
            block[i] = filled(32 + i % 8 * 64);
        for (int i = 0; i < BLOCKS; i++)
            free(block[i]);
    }
    if (last)
        finished++;
    else
        pthread_setspecific(key, value);
}

static void *work(void *argument)
{
    last_round_only = argument != NULL;
    if (!last_round_only)
        free(filled(100));
    pthread_setspecific(key, &key);
    return NULL;
}

int main(void)
{
    free(filled(100)); /* Any key of the allocator now comes before ours. */
    CHECK(pthread_key_create(&key, destructor) == 0, "pthread_key_create failed");
    long base = resident_bytes();
    for (int i = 0; i < THREADS; i++)
        on_new_thread(work, i % 2 ? &key : NULL);
    CHECK(finished == THREADS, "only %d threads reached the last round", finished);
    CHECK_AT_MOST(resident_bytes() - base, 8 * MIB, "left by exited threads");
    CHECK_HEAP();
    return 0;
}
