/* A thread that holds a few KiB costs at most 32 KiB beyond its stack. The argument says what each
 * of 256 threads does: hold `powers` of two, hold one block of each of many small `classes`, or
 * hold the powers after a `job` whose blocks it has freed. */
#include "check.h"

enum { THREADS = 256 };

static pthread_barrier_t step;
static bool many_classes, job_first;

static void *work(void *argument)
{
    (void)argument;
    pthread_barrier_wait(&step); /* Started. */
    pthread_barrier_wait(&step); /* Baseline taken. */
    if (job_first)
        for (size_t size = 16; size <= 4096; size *= 2)
            free_chain(filled_chain(size, 64 * KIB));
    if (many_classes)
        for (size_t size = 16; size <= 320; size += 16)
            filled(size);
    else
        for (size_t size = 16; size <= 4096; size *= 2)
            filled(size);
    pthread_barrier_wait(&step); /* Allocated. */
    sleep_forever();
}

int main(int argc, char **argv)
{
    many_classes = argument_is(argc, argv, 1, "classes");
    job_first = argument_is(argc, argv, 1, "job");
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        spawn(work, NULL);
    pthread_barrier_wait(&step);
    long base = resident_bytes();
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    /* Jobs in quick succession are a loop, whose free pages the process may keep until a trim. What
     * a sleeping thread holds itself is out of the trim's reach. */
    if (job_first)
        malloc_trim(0);
    CHECK_AT_MOST((resident_bytes() - base) / THREADS, 32 * KIB, "each thread");
    return 0;
}
