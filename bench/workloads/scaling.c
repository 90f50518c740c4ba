/* scaling THREADS CALLS [large]: threads replace blocks of mixed sizes, and pass one in eight to
 * whichever thread next takes it from a shared table. They use no lock, and between the two `getppid`
 * calls that mark the work they make no system call that is counted: they wait on pipes.
 *
 * `large` blocks have 128 KiB to 2 MiB. The threads keep 64 between them, or one each. */
#include "workload.h"

#include <stdatomic.h>

enum { LIVE = 256, SHARED = 1024, LARGE_LIVE = 64, LARGE_SHARED = 8 };

static _Atomic(void *) shared[SHARED];
static size_t threads, steps;
static int is_large;

struct gate {
    atomic_size_t arrived;
    int pipe[2];
};

static struct gate start, end;

static void pass(struct gate *gate) {
    char byte;
    if (++gate->arrived == threads) {
        getppid();
        close(gate->pipe[1]);
    }
    CHECK(read(gate->pipe[0], &byte, 1) == 0);
}

static uint64_t work(size_t index) {
    void *blocks[LIVE] = {0};
    uint64_t random = index + 1, sum = 0;
    size_t live = is_large ? (LARGE_LIVE + threads - 1) / threads : LIVE, places = is_large ? LARGE_SHARED : SHARED;
    pass(&start);
    for (size_t step = 0; step < steps; step++) {
        void **slot = &blocks[random_below(&random, live)], *old = *slot;
        if (step % 8 == 0) old = atomic_exchange(&shared[random_below(&random, places)], old);
        sum += give_back(old);
        *slot = take(is_large ? random_size(&random, 128 * KIB, 2 * MIB)
                              : random_size(&random, 16, random_below(&random, 16) ? KIB : 32 * KIB));
    }
    pass(&end);
    return sum + give_back_all(blocks, LIVE);
}

int main(int, char **argv) {
    threads = number_argument(argv, 1);
    steps = number_argument(argv, 2) / 2 / threads;
    is_large = argv[3] != NULL;
    CHECK(!is_large || strcmp(argv[3], "large") == 0);
    CHECK(pipe(start.pipe) == 0 && pipe(end.pipe) == 0);
    uint64_t sum = run_threads(threads, work);
    for (size_t i = 0; i < SHARED; i++) sum += give_back(shared[i]);
    printf("calls %zu\n", 2 * steps * threads);
    print_result(sum);
}
