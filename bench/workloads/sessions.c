/* sessions LIVE GENERATIONS: each of eight tables holds LIVE blocks. A thread replaces some of one
 * table's blocks and exits, and a new thread takes over, so blocks outlive their threads. */
#include "workload.h"

enum { TABLES = 8 };

static void **tables[TABLES];
static size_t live, generation;

static uint64_t serve(size_t index) {
    uint64_t random = generation * TABLES + index;
    return churn(tables[(index + generation) % TABLES], live, 2 * live, 16, 2 * KIB, &random);
}

int main(int, char **argv) {
    live = number_argument(argv, 1);
    size_t generations = number_argument(argv, 2);
    uint64_t sum = 0;
    for (size_t i = 0; i < TABLES; i++) tables[i] = map_table(live * sizeof(void *));
    for (; generation < generations; generation++) sum += run_threads(TABLES, serve);
    for (size_t i = 0; i < TABLES; i++) sum += give_back_all(tables[i], live);
    print_result(sum);
}
