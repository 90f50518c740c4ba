/* Eight pool threads take turns at a 32 MiB job, each keeping one small result. What was freed
 * must serve the next thread or return to the system: the peak may be 1.5 times one job.
 * Arguments: block size; whether a thread then `sleeps` or `exits`; whether the job is freed by the
 * `worker` or by the `main` thread; how often a worker repeats it, which earns it a right to keep. */
#include "check.h"

#include <semaphore.h>

enum { THREADS = 8, JOB = 32 << 20 };

static size_t size, repeats;
static bool sleeps, worker_frees;
static Chain job;
static sem_t done;

static void *work(void *argument)
{
    for (size_t i = 1; i < repeats; i++)
        free_chain(filled_chain(size, JOB));
    job = filled_chain(size, JOB);
    filled(size);
    if (worker_frees)
        free_chain(job);
    sem_post(&done);
    if (sleeps)
        sleep_forever();
    return argument;
}

int main(int argc, char **argv)
{
    size = number_argument(argc, argv, 1);
    sleeps = argument_is(argc, argv, 2, "sleeps");
    worker_frees = argument_is(argc, argv, 3, "worker");
    repeats = number_argument(argc, argv, 4);
    sem_init(&done, 0, 0);
    long base = peak_resident_bytes();
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread = spawn(work, NULL);
        sem_wait(&done);
        if (!sleeps)
            join(thread);
        if (!worker_frees)
            free_chain(job);
    }
    CHECK_AT_MOST(peak_resident_bytes() - base, JOB / 2 * 3, "peak");
    return 0;
}
