/* replacement THREADS LIVE STEPS SMALLEST LARGEST: each thread keeps LIVE blocks, and replaces one
 * chosen at random STEPS times. Every byte of a new block is written. */
#include "workload.h"

static size_t live, steps, smallest, largest;
static pthread_barrier_t all_threads;

static uint64_t replace(size_t index) {
    void **blocks = map_table(live * sizeof *blocks);
    uint64_t random = index + 1, sum = 0;
    for (size_t i = 0; i < live; i++) blocks[i] = take_filled(random_size(&random, smallest, largest));
    /* The barriers keep every thread's blocks alive together, however few cores there are. */
    pthread_barrier_wait(&all_threads);
    for (size_t step = 0; step < steps; step++) {
        void **slot = &blocks[random_below(&random, live)];
        sum += give_back(*slot);
        *slot = take_filled(random_size(&random, smallest, largest));
    }
    pthread_barrier_wait(&all_threads);
    return sum + give_back_all(blocks, live);
}

int main(int, char **argv) {
    size_t threads = number_argument(argv, 1);
    live = number_argument(argv, 2);
    steps = number_argument(argv, 3);
    smallest = number_argument(argv, 4);
    largest = number_argument(argv, 5);
    pthread_barrier_init(&all_threads, NULL, (unsigned)threads);
    print_result(run_threads(threads, replace));
}
