/* Another mapping can sit just above the program break, so that brk cannot grow. Requests must
 * then be served from elsewhere, leaving that mapping alone, and be reusable: four passes may
 * leave at most 1.25 times the live bytes resident. The argument is the block size. */
#include "check.h"

enum { LIVE = 64 << 20, WALL_SIZE = 1 << 16 };

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1);
    CHECK(in_brk_heap(filled(100)), "the heap does not start at the break");
    uintptr_t above = ((uintptr_t)sbrk(0) + 4 * WALL_SIZE) & -(uintptr_t)WALL_SIZE;
    char *wall = mmap((void *)above, WALL_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    CHECK(wall == (char *)above, "cannot place a mapping above the break");
    memset(wall, 0x77, WALL_SIZE);
    CHECK(sbrk(8 * WALL_SIZE) == (void *)-1, "the mapping does not block the break");

    long base = resident_bytes();
    for (int pass = 0; pass < 4; pass++) {
        Chain chain = filled_chain(size, LIVE);
        size_t beyond = 0;
        for (void **block = chain.head; block; block = *block)
            beyond += in_brk_heap(block) ? 0 : size;
        CHECK(beyond > LIVE / 2, "only %zu bytes lie outside the brk heap", beyond);
        CHECK_AT_MOST(resident_bytes() - base, LIVE / 4 * 5, "resident");
        CHECK_HEAP();
        free_chain(chain);
        CHECK(all_bytes(wall, WALL_SIZE, 0x77), "the mapping was overwritten");
    }
    malloc_trim(0);
    CHECK_AT_MOST(resident_bytes() - base, 2 * MIB, "resident after a trim");
    return 0;
}
