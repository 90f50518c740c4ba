/* The break comes down again once the top of the heap is free. The argument is the block size. */
#include "check.h"

int main(int argc, char **argv)
{
    free(filled(100));
    char *before = sbrk(0);
    Chain chain = filled_chain(number_argument(argc, argv, 1), 64 * MIB);
    CHECK((char *)sbrk(0) - before >= (long)(60 * MIB), "the heap did not grow by the break");
    free_chain(chain);
    malloc_trim(0);
    CHECK_AT_MOST((char *)sbrk(0) - before, 4 * MIB, "the break's rise");
    return 0;
}
