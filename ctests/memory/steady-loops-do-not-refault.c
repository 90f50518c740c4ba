/* A loop that takes, fills and frees the same amount must not give it to the kernel and fault it
 * in again each time: after warm-up, at most 5% of its bytes.
 * Arguments: MiB in the loop; block size, or 0 for one block; huge pages `allowed` or `disabled`. */
#include "check.h"

enum { WARM_UP = 5 };

int main(int argc, char **argv)
{
    size_t bytes = number_argument(argc, argv, 1) * MIB, size = number_argument(argc, argv, 2);
    size = size ? size : bytes;
    size_t rounds = bytes < 32 * MIB ? 50 : 4;
    if (argument_is(argc, argv, 3, "disabled"))
        disable_huge_pages();
    for (int round = 0; round < WARM_UP; round++)
        free_chain(filled_chain(size, bytes));

    /* One fault can bring in a huge page, so count the resident bytes that come and go as well. */
    long faults = page_faults(), regained = 0;
    for (size_t round = 0; round < rounds; round++) {
        long before = resident_bytes();
        Chain chain = filled_chain(size, bytes);
        long growth = resident_bytes() - before;
        regained += growth > 0 ? growth : 0;
        free_chain(chain);
    }
    CHECK_AT_MOST((page_faults() - faults) * page_size(), rounds * bytes / 20, "faulted");
    CHECK_AT_MOST(regained, rounds * bytes / 20, "made resident again");
    return 0;
}
