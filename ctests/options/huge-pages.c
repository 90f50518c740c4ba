/* A big, dense heap gets huge pages unless they are turned off.
 * Arguments: block size, and whether `some` or `none` are expected. */
#include "check.h"

static bool kernel_gives_huge_pages(void)
{
    char *range = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(range != MAP_FAILED, "mmap failed");
    madvise(range, 8 * MIB, MADV_HUGEPAGE);
    memset(range, FILL, 8 * MIB);
    bool given = huge_page_bytes() > 0;
    munmap(range, 8 * MIB);
    return given;
}

int main(int argc, char **argv)
{
    if (!kernel_gives_huge_pages())
        SKIP("the kernel gives no huge pages");
    filled_chain(number_argument(argc, argv, 1), 128 * MIB);
    long huge = huge_page_bytes();
    CHECK(argument_is(argc, argv, 2, "some") ? huge >= (long)(32 * MIB) : huge == 0,
          "%ld MiB are in huge pages", huge >> 20);
    return 0;
}
