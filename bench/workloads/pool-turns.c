/* pool-turns MIB JOBS: eight workers take turns at a job that builds MIB of blocks and frees them.
 * Each keeps a few results until its next turn, and sleeps meanwhile. */
#include "workload.h"

#include <semaphore.h>

enum { WORKERS = 8, RESULTS = 16 };

static sem_t turns[WORKERS];
static size_t job_bytes, jobs;
static void **blocks;

static uint64_t do_job(void **results, uint64_t random) {
    size_t count = 0;
    for (size_t bytes = 0; bytes < job_bytes; count++) {
        size_t size = random_size(&random, 16, random_below(&random, 16) ? 512 : 32 * KIB);
        blocks[count] = take_filled(size);
        bytes += size;
    }
    for (size_t i = 0; i < RESULTS; i++) {
        void **slot = &blocks[random_below(&random, count)], *old = results[i];
        results[i] = *slot;
        *slot = old;
    }
    return give_back_all(blocks, count);
}

static uint64_t work(size_t index) {
    void *results[RESULTS] = {0};
    uint64_t sum = 0;
    /* The last turn is empty, so that no worker exits while a job runs. */
    for (size_t job = index; job < jobs + WORKERS; job += WORKERS) {
        CHECK(sem_wait(&turns[index]) == 0);
        if (job < jobs) sum += do_job(results, job + 1);
        sem_post(&turns[(index + 1) % WORKERS]);
    }
    return sum + give_back_all(results, RESULTS);
}

int main(int, char **argv) {
    job_bytes = number_argument(argv, 1) * MIB;
    jobs = number_argument(argv, 2);
    blocks = map_table(job_bytes / 16 * sizeof *blocks);
    for (size_t i = 0; i < WORKERS; i++) sem_init(&turns[i], 0, i == 0);
    print_result(run_threads(WORKERS, work));
}
