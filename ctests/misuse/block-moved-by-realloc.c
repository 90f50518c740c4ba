/* Passes the old address of a block that realloc has moved. */
#include "misuse.h"

static void *grow(void *block) { return realloc(block, 64 * block_size); }

int main(int argc, char **argv)
{
    set_up(argc, argv);
    void *block = play(ALLOCATES, allocate_step, NULL);
    CHECK(play(FREES, grow, block) != block, "realloc did not move the block");
    misuse(block);
}
