/* Threads take turns at reusing a few large buffers, and then sleep. The buffers must serve the next
 * thread, and go back to the kernel on a trim. */
#include "check.h"

#include <semaphore.h>

enum { THREADS = 16, BUFFERS = 4, SIZE = 2 << 20 };

static sem_t done;

static void *work(void *argument)
{
    for (int round = 0; round < 6; round++)
        free_chain(filled_chain(SIZE, BUFFERS * SIZE));
    sem_post(&done);
    sleep_forever();
    return argument;
}

int main(void)
{
    sem_init(&done, 0, 0);
    long base = resident_bytes(), peak = peak_resident_bytes();
    for (int i = 0; i < THREADS; i++) {
        spawn(work, NULL);
        sem_wait(&done);
    }
    CHECK_AT_MOST(peak_resident_bytes() - peak, BUFFERS * SIZE / 2 * 3, "peak");
    malloc_trim(0);
    CHECK_AT_MOST(resident_bytes() - base, 2 * MIB, "after a trim");
    return 0;
}
