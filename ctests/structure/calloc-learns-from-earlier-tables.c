/* A hash table that doubles uses every page, so the next one is faulted in cheaply. That must not
 * spread to a sparse table that is far larger, nor outlast the first sparse one of like size. */
#include "check.h"

static void *table(size_t size)
{
    void *block = opaque(calloc(1, size));
    CHECK(block, "calloc failed");
    return block;
}

/* What a table of which one byte is written adds to the resident memory. */
static long cost_of_sparse(size_t size)
{
    long before = resident_bytes();
    *(volatile char *)table(size) = 1;
    return resident_bytes() - before;
}

static void double_up_to(size_t most)
{
    for (size_t size = 256 * KIB; size <= most; size *= 2) {
        uint64_t *slots = table(size), random = size;
        CHECK(all_bytes(slots, size, 0), "calloc returned old data");
        /* The first word of each page stays zero, as half of the others do. */
        for (size_t at = 0; at < size / sizeof *slots; at++)
            slots[at] = at % 512 && next_random(&random) % 2 ? at | 1 : 0;
    }
}

int main(void)
{
    if (page_size() != 4 * KIB)
        SKIP("larger pages are never faulted in early");
    CHECK_AT_MOST(cost_of_sparse(8 * MIB), MIB, "with no evidence");
    double_up_to(8 * MIB);
    CHECK_AT_MOST(cost_of_sparse(64 * MIB), MIB, "a far larger table");

    double_up_to(2 * MIB);
    CHECK(cost_of_sparse(MIB * 3 / 2) + cost_of_sparse(MIB * 3 / 2) > (long)MIB / 2, "nothing was faulted in early");
    CHECK_AT_MOST(cost_of_sparse(4 * MIB), MIB, "after a sparse table");
    CHECK_HEAP();
    return 0;
}
