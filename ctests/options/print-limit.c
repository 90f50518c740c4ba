/* Prints how many blocks of 1 MiB can be had, up to 2,048. Its first call comes before libc has
 * set up `environ`, and the options must take effect all the same. */
#include "check.h"

static void allocate_early(int argc, char **argv)
{
    (void)argc, (void)argv;
    free(malloc(100));
}
BEFORE_CONSTRUCTORS(allocate_early);

int main(void)
{
    int count = 0;
    while (count < 2048 && malloc(MIB))
        count++;
    say(1, "%d", count);
    return 0;
}
