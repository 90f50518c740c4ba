/* What a loop was allowed to keep goes back once it has stopped and the program calls malloc_trim,
 * or allocates and frees a little. Arguments: the loop's block size, and the size of the later
 * blocks or 0 to trim. */
#include "check.h"

enum { LOOP = 64 << 20, LIMIT = LOOP / 20 + (2 << 20) };

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1), later_size = number_argument(argc, argv, 2);
    long base = resident_bytes();
    for (int round = 0; round < 6; round++)
        free_chain(filled_chain(size, LOOP));
    if (later_size == 0)
        malloc_trim(0);
    /* 2,000 pairs a second, for at most ten seconds. */
    for (int tick = 0; later_size && tick < 200 && resident_bytes() - base > LIMIT; tick++) {
        for (int i = 0; i < 100; i++)
            free(filled(later_size));
        usleep(50000);
    }
    CHECK_AT_MOST(resident_bytes() - base, LIMIT, "kept");
    return 0;
}
