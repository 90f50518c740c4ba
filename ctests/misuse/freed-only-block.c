/* Passes a freed block that had no neighbours, so that its slab or region is empty. */
#include "misuse.h"

static void *allocate_one(void *unused)
{
    (void)unused;
    return filled(block_size);
}

int main(int argc, char **argv)
{
    set_up(argc, argv);
    void *block = play(ALLOCATES, allocate_one, NULL);
    play(FREES, free_step, block);
    misuse(block);
}
