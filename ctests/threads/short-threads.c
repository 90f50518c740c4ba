/* Thousands of short threads each leave a few blocks behind. Their partly used memory is adopted,
 * so the heap grows with the blocks and not with the threads. */
#include "check.h"

enum { THREADS = 4000, AT_ONCE = 8 };

static const size_t sizes[] = {24, 200, 1500};

static void *work(void *results)
{
    free_chain(filled_chain(64, 16 * KIB));
    for (size_t i = 0; i < COUNT(sizes); i++)
        ((void **)results)[i] = filled(sizes[i]);
    return NULL;
}

int main(void)
{
    void **results = pointer_table(THREADS * COUNT(sizes));
    long base = resident_bytes();
    for (size_t started = 0; started < THREADS; started += AT_ONCE) {
        pthread_t thread[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++)
            thread[i] = spawn(work, results + (started + i) * COUNT(sizes));
        for (size_t i = 0; i < AT_ONCE; i++)
            join(thread[i]);
    }
    size_t live = THREADS * (sizes[0] + sizes[1] + sizes[2]);
    CHECK_AT_MOST(resident_bytes() - base, live * 5 / 4 + 2 * MIB, "resident");
    for (size_t i = 0; i < THREADS * COUNT(sizes); i++) {
        CHECK(all_bytes(results[i], sizes[i % COUNT(sizes)], FILL), "a result was damaged");
        free(results[i]);
    }
    CHECK_HEAP();
    return 0;
}
