/* calloc may skip clearing only memory that really is zero, whatever was there before and
 * whether or not it has been given back in between. */
#include "check.h"

static void check_calloc(size_t size)
{
    void *block[8];
    for (size_t i = 0; i < COUNT(block); i++) {
        block[i] = calloc(1, size);
        CHECK(block[i] && all_bytes(block[i], size, 0), "calloc(1, %zu) is not zero", size);
        memset(block[i], FILL, malloc_usable_size(block[i]));
    }
    for (size_t i = 0; i < COUNT(block); i++)
        free(block[i]);
}

int main(void)
{
    for (size_t size = 8; size < 4 * MIB; size += size / 2 + 1) {
        free_chain(filled_chain(size, 8 * size));
        check_calloc(size);
        check_calloc(size + size / 3);
        malloc_trim(0);
        check_calloc(size);
        /* The tail that a shrinking realloc gives up is dirty too. */
        void *shrunk = realloc(filled(4 * size), size);
        check_calloc(size);
        free(shrunk);
    }
    return 0;
}
