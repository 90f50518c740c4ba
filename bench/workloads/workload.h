/* What the workloads share.
 *
 * A workload writes to the memory that it takes, checks it before freeing it, and prints the same
 * text on every allocator. Two kinds of line may differ: `metric NAME VALUE` and `point X Y`. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PAGE (4 * KIB)
#define MOST_THREADS 256

#define CHECK(condition)                                                    \
    do {                                                                    \
        if (__builtin_expect(!(condition), 0)) {                            \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            _exit(1);                                                       \
        }                                                                   \
    } while (0)

static inline size_t number_argument(char **argv, int index) {
    for (int i = 1; i <= index; i++) CHECK(argv[i]);
    char *end;
    size_t value = strtoull(argv[index], &end, 10);
    CHECK(end != argv[index] && *end == 0);
    return value;
}

static inline uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void print_metric(const char *name, double value) { printf("metric %s %.3f\n", name, value); }

static inline void print_result(uint64_t checksum) { printf("result %llu\n", (unsigned long long)checksum); }

#ifndef LAUNCHER
/* The peak RSS that a parent learns from `wait4` includes the moment between `fork` and `exec`,
 * which is more than the leanest workloads ever use. This figure starts at `exec`. */
__attribute__((destructor)) static void print_peak_rss(void) {
    char status[4096] = {0};
    CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
    const char *field = strstr(status, "VmHWM:");
    CHECK(field);
    printf("peak-kib %ld\n", atol(field + strlen("VmHWM:")));
}
#endif

/* Uniform in [0, bound), for bounds below 2^32, from a 64-bit linear congruential generator. */
static inline size_t random_below(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(((*state >> 32) * bound) >> 32);
}

/* Every doubling between two powers of two is equally likely, so most blocks are small and most
 * bytes are in big ones, as in real programs. */
static inline size_t random_size(uint64_t *state, size_t low, size_t high) {
    size_t base = low << random_below(state, (size_t)(__builtin_ctzl(high) - __builtin_ctzl(low)));
    return base + random_below(state, base);
}

/* Zeroed bookkeeping that does not come from the allocator under test. */
static inline void *map_table(size_t bytes) {
    void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(table != MAP_FAILED);
    return table;
}

/* Writes `size` (16 or more) at both ends of a block, and a byte on every page between. */
static inline void *stamp(void *block, size_t size) {
    CHECK(block);
    char *bytes = (char *)block;
    for (size_t offset = PAGE; offset < size; offset += PAGE) bytes[offset] = 1;
    memcpy(bytes, &size, sizeof size);
    memcpy(bytes + size - sizeof size, &size, sizeof size);
    return block;
}

/* Checks both ends of a stamped block, and returns its size. */
static inline size_t stamped_size(const void *block) {
    size_t head, tail;
    __asm__("" : "+r"(block)); /* Makes the compiler really read what `stamp` has just written. */
    memcpy(&head, block, sizeof head);
    memcpy(&tail, (const char *)block + head - sizeof tail, sizeof tail);
    CHECK(head == tail && head >= 16);
    return head;
}

static inline void *take(size_t size) { return stamp(malloc(size), size); }

/* Like `take`, and writes every byte. */
static inline void *take_filled(size_t size) {
    void *block = malloc(size);
    CHECK(block);
    return stamp(memset(block, 0x5a, size), size);
}

/* Checks and frees a stamped block, or nothing. Returns its size. */
static inline size_t give_back(void *block) {
    if (!block) return 0;
    size_t size = stamped_size(block);
    free(block);
    return size;
}

static inline uint64_t give_back_all(void **blocks, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += give_back(blocks[i]);
    return bytes;
}

/* Replaces randomly chosen blocks with ones of random sizes. Returns the bytes freed. */
static inline uint64_t churn(void **blocks, size_t count, size_t steps, size_t low, size_t high, uint64_t *random) {
    uint64_t bytes = 0, state = *random;
    while (steps--) {
        void **slot = &blocks[random_below(&state, count)];
        bytes += give_back(*slot);
        *slot = take(random_size(&state, low, high));
    }
    *random = state;
    return bytes;
}

struct worker {
    pthread_t thread;
    uint64_t (*body)(size_t index);
    size_t index;
    uint64_t result;
};

static inline void *run_worker(void *argument) {
    struct worker *worker = (struct worker *)argument;
    worker->result = worker->body(worker->index);
    return NULL;
}

/* Runs `body` on `count` new threads, and returns the sum of its results. */
static inline uint64_t run_threads(size_t count, uint64_t (*body)(size_t index)) {
    struct worker workers[MOST_THREADS];
    CHECK(count <= MOST_THREADS);
    for (size_t i = 0; i < count; i++) {
        workers[i].body = body;
        workers[i].index = i;
        CHECK(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) == 0);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        CHECK(pthread_join(workers[i].thread, NULL) == 0);
        sum += workers[i].result;
    }
    return sum;
}

#endif
