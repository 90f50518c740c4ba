/* entry-points NAME COUNT: about COUNT calls of one allocation function, with their frees. */
#include "workload.h"

enum { BATCH = 64, BIG_BATCH = 100000, LIVE = 4096 };

/* Each block is freed before the next is taken. */
static uint64_t pairs(size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += give_back(take(16 + i % 16 * 16));
    return sum;
}

static inline uint64_t in_batches(size_t count, size_t batch, void *(*allocate)(size_t turn)) {
    static void *blocks[BIG_BATCH];
    uint64_t sum = 0;
    for (size_t done = 0; done < count; done += batch) {
        for (size_t i = 0; i < batch; i++) blocks[i] = allocate(i);
        sum += give_back_all(blocks, batch);
    }
    return sum;
}

static void *one_node(size_t turn) { return take(32 + turn % 4 * 16); }

static void *one_calloc(size_t turn) {
    size_t words = 2 + turn * 2;
    uint64_t *block = calloc(words, sizeof *block);
    CHECK(block && block[0] == 0 && block[words - 1] == 0);
    return stamp(block, words * sizeof *block);
}

static void *one_aligned(size_t turn) {
    size_t alignment = turn % 32 == 31 ? PAGE : (size_t)32 << turn % 3;
    size_t size = alignment * (1 + turn % 4);
    void *block = NULL;
    if (turn % 2) {
        block = aligned_alloc(alignment, size);
    } else {
        CHECK(posix_memalign(&block, alignment, size) == 0);
    }
    CHECK(((uintptr_t)block & (alignment - 1)) == 0);
    return stamp(block, size);
}

static uint64_t batches(size_t count) { return in_batches(count, BIG_BATCH, one_node); }
static uint64_t callocs(size_t count) { return in_batches(count, BATCH, one_calloc); }
static uint64_t aligned(size_t count) { return in_batches(count, BATCH, one_aligned); }

static uint64_t churn_between(size_t count, size_t live, size_t low, size_t high) {
    static void *blocks[LIVE];
    uint64_t random = 1, sum = churn(blocks, live, count, low, high, &random);
    return sum + give_back_all(blocks, live);
}

static uint64_t churn_small(size_t count) { return churn_between(count, LIVE, 16, KIB); }
static uint64_t churn_medium(size_t count) { return churn_between(count, LIVE / 4, KIB, 32 * KIB); }

/* Strings grow by half at a time, side by side, from 16 bytes to a few KiB. */
static uint64_t reallocs(size_t count) {
    void *blocks[BATCH];
    uint64_t sum = 0, random = 1;
    for (size_t i = 0; i < BATCH; i++) blocks[i] = take(16);
    while (count--) {
        void **slot = &blocks[random_below(&random, BATCH)];
        size_t size = stamped_size(*slot);
        if (size > 2 * KIB) {
            sum += give_back(*slot);
            *slot = take(16 + random_below(&random, 16));
        } else {
            void *grown = realloc(*slot, size + size / 2);
            CHECK(grown && stamped_size(grown) == size);
            *slot = stamp(grown, size + size / 2);
        }
    }
    return sum + give_back_all(blocks, BATCH);
}

static uint64_t short_thread(size_t index) {
    void *blocks[16] = {0};
    uint64_t random = index, sum = churn(blocks, 16, 32, 16, 4 * KIB, &random);
    return sum + give_back_all(blocks, 16);
}

static uint64_t threads(size_t count) {
    uint64_t sum = 0;
    for (size_t done = 0; done < count; done += 4) sum += run_threads(4, short_thread);
    return sum;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        uint64_t (*run)(size_t count);
    } kinds[] = {
        {"pairs", pairs},     {"batches", batches},  {"churn-small", churn_small}, {"churn-medium", churn_medium},
        {"calloc", callocs},  {"realloc", reallocs}, {"aligned", aligned},         {"threads", threads},
    };
    CHECK(argc == 3);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            print_result(kinds[i].run(number_argument(argv, 2)));
            return 0;
        }
    }
    CHECK(!"a known entry point");
}
