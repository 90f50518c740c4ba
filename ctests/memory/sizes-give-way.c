/* A loop over 32 MiB of one size, which the heap has learnt to keep, changes to another size. The
 * old memory serves the new size or is released first, so the peak stays within 1.25 times.
 * Arguments: old size, new size, new alignment. */
#include "check.h"

enum { LIVE = 32 << 20 };

int main(int argc, char **argv)
{
    size_t old_size = number_argument(argc, argv, 1), new_size = number_argument(argc, argv, 2);
    size_t alignment = number_argument(argc, argv, 3);
    long base = peak_resident_bytes();
    for (int round = 0; round < 4; round++)
        free_chain(filled_chain(old_size, LIVE));
    for (size_t bytes = 0; bytes < LIVE; bytes += new_size) {
        void *block = memalign(alignment, new_size);
        CHECK(block, "memalign failed");
        memset(block, FILL, new_size);
    }
    CHECK_AT_MOST(peak_resident_bytes() - base, LIVE / 4 * 5, "peak");
    return 0;
}
