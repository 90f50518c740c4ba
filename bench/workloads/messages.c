/* messages COUNT LARGEST: one thread writes messages of 16 to LARGEST bytes, and another checks and
 * frees them. They cross in batches through a bounded ring, so that the queue costs little. */
#include "workload.h"

#include <sched.h>
#include <stdatomic.h>

enum { BATCH = 128, BATCHES = 64 };

static void *ring[BATCHES][BATCH];
static _Alignas(128) atomic_size_t produced;
static _Alignas(128) atomic_size_t consumed;
static _Alignas(128) size_t batches;
static size_t largest;

static uint64_t produce(void) {
    uint64_t random = 1;
    for (size_t batch = 0; batch < batches; batch++) {
        while (batch - consumed == BATCHES) sched_yield();
        for (size_t i = 0; i < BATCH; i++) ring[batch % BATCHES][i] = take_filled(random_size(&random, 16, largest));
        produced = batch + 1;
    }
    return 0;
}

static uint64_t consume(void) {
    uint64_t sum = 0;
    for (size_t batch = 0; batch < batches; batch++) {
        while (produced == batch) sched_yield();
        sum += give_back_all(ring[batch % BATCHES], BATCH);
        consumed = batch + 1;
    }
    return sum;
}

static uint64_t play_role(size_t index) { return index ? consume() : produce(); }

int main(int, char **argv) {
    batches = number_argument(argv, 1) / BATCH;
    largest = number_argument(argv, 2);
    print_result(run_threads(2, play_role));
}
