/* The threads that did not survive a fork count as exited: what the child frees of their blocks
 * serves the child or goes back. The argument is the block size. */
#include "check.h"

#include <semaphore.h>

static size_t size;
static Chain chain;
static sem_t ready;

static void *work(void *argument)
{
    (void)argument;
    chain = filled_chain(size, 32 * MIB);
    sem_post(&ready);
    sleep_forever();
}

int main(int argc, char **argv)
{
    size = number_argument(argc, argv, 1);
    sem_init(&ready, 0, 0);
    spawn(work, NULL);
    sem_wait(&ready);
    pid_t child = fork();
    if (child == 0) {
        long base = resident_bytes();
        free_chain(chain);
        filled_chain(size, 32 * MIB);
        CHECK_AT_MOST(resident_bytes() - base, 8 * MIB, "growth in the child");
        CHECK_HEAP();
        _exit(0);
    }
    reap(child);
    return 0;
}
