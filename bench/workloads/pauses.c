/* pauses LIVE STEPS ROUNDS: times every call. A round builds LIVE blocks, replaces STEPS of them and
 * frees them all. With STEPS above 0 only the replacements count, which is a heap in steady state. */
#include "workload.h"

enum { STEP_NS = 10, BUCKETS = 100000 };

struct histogram {
    uint32_t counts[BUCKETS];
    uint64_t total, longest;
};

static struct histogram mallocs, frees;
static int recording;

static void record(struct histogram *histogram, uint64_t start) {
    uint64_t elapsed = nanoseconds() - start;
    if (!recording) return;
    histogram->counts[elapsed / STEP_NS < BUCKETS ? elapsed / STEP_NS : BUCKETS - 1]++;
    histogram->total++;
    if (elapsed > histogram->longest) histogram->longest = elapsed;
}

static double p99_99(const struct histogram *histogram) {
    size_t bucket = BUCKETS;
    for (uint64_t above = 0; above <= histogram->total / 10000;) above += histogram->counts[--bucket];
    return (double)(bucket + 1) * STEP_NS;
}

static void *timed_take(uint64_t *random) {
    size_t size = random_size(random, 16, random_below(random, 16) ? KIB : 64 * KIB);
    uint64_t start = nanoseconds();
    void *block = malloc(size);
    record(&mallocs, start);
    return stamp(block, size);
}

static size_t timed_give_back(void *block) {
    size_t size = stamped_size(block);
    uint64_t start = nanoseconds();
    free(block);
    record(&frees, start);
    return size;
}

int main(int, char **argv) {
    size_t live = number_argument(argv, 1), steps = number_argument(argv, 2);
    void **blocks = map_table(live * sizeof *blocks);
    uint64_t random = 1, sum = 0;
    recording = steps == 0;
    for (size_t rounds = number_argument(argv, 3); rounds > 0; rounds--) {
        for (size_t i = 0; i < live; i++) blocks[i] = timed_take(&random);
        for (size_t step = 0; step < steps; step++) {
            recording = step >= steps / 4;
            void **slot = &blocks[random_below(&random, live)];
            sum += timed_give_back(*slot);
            *slot = timed_take(&random);
        }
        recording = steps == 0;
        for (size_t i = 0; i < live; i++) sum += timed_give_back(blocks[i]);
    }
    print_metric("malloc-p99.99-ns", p99_99(&mallocs));
    print_metric("free-p99.99-ns", p99_99(&frees));
    print_metric("longest-call-us", (double)(mallocs.longest > frees.longest ? mallocs.longest : frees.longest) / 1000);
    print_result(sum);
}
