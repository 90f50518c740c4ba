/* A vfork child allocates, as the JVM's does, while another thread is in fork. It has a process ID
 * of its own but shares the heap, so it must not treat the other threads as gone. */
#include "check.h"

#include <stdatomic.h>

enum { SPAWNS = 100 };

static atomic_bool stop;

static void *work(void *argument)
{
    while (!stop) {
        churn();
        malloc_trim(0);
    }
    return argument;
}

static void *spawn_children(void *argument)
{
    for (int i = 0; i < SPAWNS; i++) {
        pid_t child = vfork();
        if (child == 0) {
            churn();
            _exit(0);
        }
        reap(child);
    }
    return argument;
}

/* Registered before ours, so it runs after ours. */
static void hold_up_fork(void) { on_new_thread(spawn_children, NULL); }

static void register_handler(int argc, char **argv)
{
    (void)argc, (void)argv;
    CHECK(pthread_atfork(hold_up_fork, NULL, NULL) == 0, "pthread_atfork failed");
}
BEFORE_CONSTRUCTORS(register_handler);

int main(void)
{
    pthread_t worker = spawn(work, NULL);
    for (int i = 0; i < 2; i++) {
        pid_t child = fork();
        churn();
        CHECK_HEAP();
        if (child == 0)
            _exit(0);
        reap(child);
    }
    stop = true;
    join(worker);
    return 0;
}
