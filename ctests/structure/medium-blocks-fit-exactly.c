/* A medium block wastes almost nothing, and realloc resizes it where it stands. */
#include "check.h"

int main(void)
{
    char *block = filled(2000);
    uintptr_t address = (uintptr_t)block;
    for (size_t size = 3000; size <= 30000; size += 1000)
        CHECK((uintptr_t)(block = realloc(block, size)) == address, "growth to %zu moved it", size);
    CHECK((uintptr_t)(block = realloc(block, 2000)) == address, "shrinking moved it");
    CHECK(malloc_usable_size(block) < 2064, "shrinking kept the tail");
    CHECK(all_bytes(block, 2000, FILL), "the contents changed");

    for (size_t size = 1025; size < 128 * KIB; size += size / 16) {
        size_t usable = malloc_usable_size(filled(size));
        CHECK(usable >= size && usable < size + 64, "%zu bytes took %zu", size, usable);
    }
    CHECK_HEAP();
    return 0;
}
