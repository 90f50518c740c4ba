/* A busy heap keeps free pages for reuse. A buffer that grows up to the limit, with no room for a
 * copy, is refused only once those are gone too: asking again after a trim must not help. */
#include "check.h"

enum { LIMIT = 64 << 20, BLOCKS = 1000, STEP = 256 << 10 };

int main(void)
{
    static void *block[BLOCKS];
    uint64_t seed = 1;
    tide_set_limit(LIMIT);
    for (size_t i = 0; i < 20 * BLOCKS; i++) {
        void **slot = &block[i < BLOCKS ? i : next_random(&seed) % BLOCKS];
        free(*slot);
        *slot = malloc(2000 + next_random(&seed) % 40000);
        CHECK(*slot, "malloc failed far below the limit");
    }

    size_t size = 24 * MIB;
    void *buffer = filled(size);
    for (void *grown; (grown = realloc(buffer, size + STEP)); size += STEP)
        buffer = grown;
    CHECK(size < LIMIT, "realloc passed the limit");
    malloc_trim(0);
    CHECK(!realloc(buffer, size + STEP), "realloc failed at %zu KiB, although there was room", size / KIB);
    CHECK_HEAP();
    return 0;
}
