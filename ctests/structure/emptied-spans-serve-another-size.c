/* The slabs and regions that one size has emptied are merged and serve another size, at the same
 * addresses. A survivor every 2 MiB keeps the break from simply falling. Arguments: the two sizes. */
#include "check.h"

int main(int argc, char **argv)
{
    size_t old_size = number_argument(argc, argv, 1), new_size = number_argument(argc, argv, 2);
    size_t count = 16 * MIB / old_size;
    void **block = pointer_table(count);
    uintptr_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        block[i] = filled(old_size);
        highest = (uintptr_t)block[i] > highest ? (uintptr_t)block[i] : highest;
    }
    for (size_t i = 0; i < count; i++)
        if (i % (count / 8) != 0 && (uintptr_t)block[i] != highest)
            free(block[i]);
    for (size_t bytes = 0; bytes < 8 * MIB; bytes += new_size) {
        void *fresh = filled(new_size);
        CHECK(in_brk_heap(fresh) && (uintptr_t)fresh < highest, "reuse stopped after %zu KiB", bytes / KIB);
    }
    CHECK_HEAP();
    return 0;
}
