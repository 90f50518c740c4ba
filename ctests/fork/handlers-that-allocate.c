/* Fork handlers allocate in all three phases, whether they were registered before ours or after,
 * while other threads are inside the allocator. */
#include "check.h"

#include <stdatomic.h>

enum { WORKERS = 3, FORKS = 100 };

static atomic_bool stop;
static int calls;

static void handle(void)
{
    calls++;
    churn();
}

static void register_handlers(int argc, char **argv)
{
    (void)argc, (void)argv;
    CHECK(pthread_atfork(handle, handle, handle) == 0, "pthread_atfork failed");
}
BEFORE_CONSTRUCTORS(register_handlers);

static void *work(void *argument)
{
    while (!stop) {
        churn();
        malloc_trim(0);
    }
    return argument;
}

int main(int argc, char **argv)
{
    register_handlers(argc, argv);
    pthread_t worker[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        worker[i] = spawn(work, NULL);
    for (int i = 0; i < FORKS; i++) {
        calls = 0;
        pid_t child = fork();
        CHECK(calls == 4, "%d handlers ran instead of 4", calls);
        if (child == 0) {
            CHECK_HEAP();
            _exit(0);
        }
        reap(child);
    }
    stop = true;
    for (int i = 0; i < WORKERS; i++)
        join(worker[i]);
    return 0;
}
