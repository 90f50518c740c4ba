/* The slabs and regions that one size has emptied are merged and serve another size, at the same
 * addresses. A survivor at the top keeps the break from simply falling. Arguments: the two sizes. */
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
        if ((uintptr_t)block[i] != highest)
            free(block[i]);
    void *top = sbrk(0);
    for (size_t bytes = 0; bytes < 12 * MIB; bytes += new_size) {
        void *fresh = filled(new_size);
        CHECK(in_brk_heap(fresh) && sbrk(0) <= top, "reuse stopped after %zu KiB", bytes / KIB);
    }
    CHECK_HEAP();
    return 0;
}
