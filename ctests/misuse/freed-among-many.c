/* Replaces blocks at random, and now and then has a child pass one that is free. Sampling changes
 * state as it nears a chosen allocation, and the check must hold in each. */
#include "misuse.h"

enum { BLOCKS = 200, STEPS = 40000, STEPS_PER_CHILD = 1009 };

static void is_caught(void *block)
{
    const pid_t child = fork();
    if (child == 0) {
        /* The helper has vanished, so a child that is to err remotely does so on a new thread. */
        if (cast[ERRS] == 'm')
            misuse_step(block);
        else
            on_new_thread(misuse_step, block);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT,
          "%s(%p) went unnoticed", function, block);
}

int main(int argc, char **argv)
{
    static void *live[BLOCKS], *freed[BLOCKS];
    set_up(argc, argv);
    uint64_t seed = 1;
    for (size_t step = 1; step <= STEPS; step++) {
        const size_t index = next_random(&seed) % BLOCKS;
        if (live[index]) {
            free(freed[index] = live[index]);
            live[index] = NULL;
        } else {
            live[index] = malloc(block_size);
            for (size_t other = 0; other < BLOCKS; other++)
                freed[other] = freed[other] == live[index] ? NULL : freed[other];
        }
        void *block = freed[next_random(&seed) % BLOCKS];
        if (block && tide_locate(block).start == block)
            FAIL("%p is free, but counts as live at step %zu", block, step);
        if (block && step % STEPS_PER_CHILD < 2)
            is_caught(block);
    }
    CHECK_HEAP();
}
