/* Passes an aligned pointer into the middle of a live block. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    char *block = play(ALLOCATES, allocate_step, NULL);
    size_t half = block_size / 2;
    misuse(block + (half > 4096 ? half & -4096 : half & -16));
}
