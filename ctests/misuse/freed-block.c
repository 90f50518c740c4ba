/* Passes a block that has just been freed. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    void *block = play(ALLOCATES, allocate_step, NULL);
    play(FREES, free_step, block);
    misuse(block);
}
