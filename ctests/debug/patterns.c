// In checking mode, new, freed and guard bytes hold their documented patterns.
#include "check.h"

int main(void)
{
    unsigned char *block = opaque(malloc(21));
    CHECK(all_bytes(block, 21, 0xCD), "new memory is not filled");
    CHECK(all_bytes(block - 16, 16, 0xFD) && all_bytes(block + 21, 16, 0xFD), "no guard bytes");
    CHECK(malloc_usable_size(block) == 21, "the usable size includes guard bytes");
    free(opaque(block));
    CHECK(all_bytes(block, 21, 0xDD), "freed memory is not filled");
    CHECK(malloc(21) != block, "a freed block was reused at once");
}
