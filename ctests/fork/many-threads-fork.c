/* Several threads fork at once while trading blocks, and each child forks again. */
#include "check.h"

#include <stdatomic.h>

enum { THREADS = 8, FORKS = 20 };

static _Atomic(void *) traded;

static void fork_generations(int generations)
{
    free(atomic_exchange(&traded, filled(700)));
    churn();
    if (generations == 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        fork_generations(generations - 1);
        CHECK_HEAP();
        _exit(0);
    }
    churn();
    reap(child);
}

static void *work(void *argument)
{
    for (int i = 0; i < FORKS; i++)
        fork_generations(2);
    return argument;
}

int main(void)
{
    pthread_t thread[THREADS];
    for (int i = 0; i < THREADS; i++)
        thread[i] = spawn(work, NULL);
    for (int i = 0; i < THREADS; i++)
        join(thread[i]);
    CHECK_HEAP();
    return 0;
}
