/* One thread only allocates and another only frees. 256 MiB pass through a queue that holds
 * 2 MiB, so the freed blocks must find their way back. The argument is the block size. */
#include "check.h"

#include <semaphore.h>

enum { BATCHES = 512, DEPTH = 4 };

static Chain queue[DEPTH];
static sem_t room, waiting;

static void *consume(void *argument)
{
    for (int i = 0; i < BATCHES; i++) {
        sem_wait(&waiting);
        free_chain(queue[i % DEPTH]);
        sem_post(&room);
    }
    return argument;
}

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1);
    sem_init(&room, 0, DEPTH);
    sem_init(&waiting, 0, 0);
    long base = peak_resident_bytes();
    pthread_t consumer = spawn(consume, NULL);
    for (int i = 0; i < BATCHES; i++) {
        sem_wait(&room);
        queue[i % DEPTH] = filled_chain(size, 512 * KIB);
        sem_post(&waiting);
    }
    join(consumer);
    CHECK_AT_MOST(peak_resident_bytes() - base, 8 * MIB, "peak");
    CHECK_HEAP();
    return 0;
}
