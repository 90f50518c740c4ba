/* Passes a freed block of a size that its thread keeps reusing, which caches and leases serve. */
#include "misuse.h"

static void *reuse_step(void *unused)
{
    (void)unused;
    for (int round = 0; round < 20; round++)
        free(filled(block_size));
    return filled(block_size);
}

int main(int argc, char **argv)
{
    set_up(argc, argv);
    void *block = play(ALLOCATES, reuse_step, NULL);
    play(FREES, free_step, block);
    misuse(block);
}
