/* burst MIB ONE_IN: builds MIB of blocks, holds them briefly, frees all but one in ONE_IN in random
 * order, and sleeps without calling the allocator again. Samples its own RSS all along. */
#include "workload.h"

enum { MOST_SAMPLES = 4096, BLOCKS_PER_SAMPLE = 8192, SLEEP_MS = 50 };

static struct {
    double seconds, mib;
} samples[MOST_SAMPLES];
static size_t sampled;
static uint64_t start;
static int statm;

static void sample(void) {
    char text[128] = {0};
    CHECK(sampled < MOST_SAMPLES && pread(statm, text, sizeof text - 1, 0) > 0);
    samples[sampled].seconds = (double)(nanoseconds() - start) / 1e9;
    samples[sampled++].mib = (double)(atol(strchr(text, ' ')) * sysconf(_SC_PAGESIZE)) / MIB;
}

static void idle_until(double seconds) {
    do {
        sample();
        usleep(SLEEP_MS * 1000);
    } while (samples[sampled - 1].seconds < seconds);
}

int main(int, char **argv) {
    size_t goal = number_argument(argv, 1) * MIB, one_in = number_argument(argv, 2), count = 0;
    size_t table_bytes = goal / 16 * sizeof(void *);
    void **blocks = map_table(table_bytes), **survivors = map_table(table_bytes);
    uint64_t random = 1, sum = 0;
    statm = open("/proc/self/statm", O_RDONLY);
    start = nanoseconds();

    for (size_t bytes = 0; bytes < goal; count++) {
        if (count % BLOCKS_PER_SAMPLE == 0) sample();
        size_t size = random_size(&random, 16, random_below(&random, 64) ? KIB : 64 * KIB);
        blocks[count] = take_filled(size);
        bytes += size;
    }
    idle_until(0.5);
    size_t kept = 0;
    while (count > 0) {
        if (count % BLOCKS_PER_SAMPLE == 0) sample();
        void **slot = &blocks[random_below(&random, count)];
        if (count % one_in == 0) {
            survivors[kept++] = *slot;
        } else {
            sum += give_back(*slot);
        }
        *slot = blocks[--count];
    }
    munmap(blocks, table_bytes);
    sample();
    /* Longer than mimalloc's purge delay of a second. */
    idle_until(samples[sampled - 1].seconds + 1.5);

    for (size_t i = 0; i < sampled; i++) printf("point %.4f %.2f\n", samples[i].seconds, samples[i].mib);
    print_metric("idle-rss-mib", samples[sampled - 1].mib);
    print_result(sum + give_back_all(survivors, kept));
}
