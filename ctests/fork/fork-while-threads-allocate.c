/* A process may fork while other threads are inside the allocator. The child must
 * be able to allocate, free the blocks of threads that no longer exist and start
 * threads of its own. */
#include "check.h"

#include <stdatomic.h>

enum { WORKERS = 3, FORKS = 150 };

static _Atomic(void *) handed_over[WORKERS];
static atomic_int stop;

static void *work(void *argument)
{
    _Atomic(void *) *slot = argument;
    while (!stop) {
        free(atomic_exchange(slot, filled(500)));
        churn();
        free(malloc(40 << 20));
    }
    return NULL;
}

int main(void)
{
    pthread_t worker[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        worker[i] = spawn(work, &handed_over[i]);
    for (int n = 0; n < FORKS; n++) {
        pid_t pid = fork();
        if (pid == 0) {
            for (int i = 0; i < WORKERS; i++) {
                void *p = handed_over[i];
                CHECK(!p || all_bytes(p, 500, FILL), "an inherited block is damaged");
                free(p);
            }
            churn();
            on_new_thread(churn_on_thread, NULL);
            malloc_trim(0);
            CHECK_HEAP();
            _exit(0);
        }
        reap(pid);
    }
    stop = 1;
    for (int i = 0; i < WORKERS; i++)
        join(worker[i]);
    CHECK_HEAP();
    return 0;
}
