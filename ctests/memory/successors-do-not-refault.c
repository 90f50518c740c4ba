/* Short threads take turns at replacing the blocks of a few tables. Once the tables are full, the
 * memory that one thread frees must serve the next. Arguments: least and greatest size. */
#include "check.h"

enum { TABLES = 8, BLOCKS = 500, WARM_UP = 10, ROUNDS = 30 };

static size_t least, greatest;
static uint64_t seed = 1;

static void *replace(void *table)
{
    for (int step = 0; step < 2 * BLOCKS; step++) {
        void **slot = (void **)table + next_random(&seed) % BLOCKS;
        free(*slot);
        *slot = filled(least + next_random(&seed) % (greatest - least));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static void *tables[TABLES][BLOCKS];
    least = number_argument(argc, argv, 1);
    greatest = number_argument(argc, argv, 2);
    disable_huge_pages();
    long before = 0;
    for (int round = 0; round < WARM_UP + ROUNDS; round++) {
        if (round == WARM_UP)
            before = page_faults();
        for (int table = 0; table < TABLES; table++)
            on_new_thread(replace, tables[table]);
    }
    const size_t live = TABLES * BLOCKS * (least + greatest) / 2;
    CHECK_AT_MOST((page_faults() - before) * (long)page_size(), live, "what was faulted in");
    CHECK_AT_MOST(peak_resident_bytes(), live + live / 2 + 4 * MIB, "the peak");
    CHECK_HEAP();
    return 0;
}
