/* The kernel refuses to discard locked pages. They keep their old contents, so calloc must not
 * take them for zero. Arguments: block size, and `blocks` for mlock or `all` for mlockall. */
#include "check.h"

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1), count = 2 * MIB / size;
    void **block = pointer_table(count);
    bool all = argument_is(argc, argv, 2, "all");
    /* A heap that locked a large reservation would show here. */
    long base = resident_bytes();
    if (all && mlockall(MCL_FUTURE) != 0)
        SKIP("mlockall: %s", strerror(errno));
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < count; i++) {
            block[i] = calloc(1, size);
            if (!block[i] && all && geteuid() != 0)
                SKIP("ulimit -l is too low for the whole heap");
            CHECK(block[i] && all_bytes(block[i], size, 0), "calloc(1, %zu) is not zero", size);
            memset(block[i], FILL, size);
            if (!all && i % 3 == 1 && mlock(block[i], size) != 0)
                SKIP("mlock: %s", strerror(errno));
        }
        for (size_t i = 1; i < count - 1; i++) {
            errno = EDOM;
            free(block[i]);
            CHECK(errno == EDOM, "free set errno to %d", errno);
        }
        malloc_trim(0);
        CHECK_HEAP();
    }
    CHECK_AT_MOST(resident_bytes() - base, 64 * MIB, "resident");
    return 0;
}
