/* Passes a block from the middle of a batch that has been freed, merged and given back. */
#include "misuse.h"

static void **batch;
static size_t count;

static void *allocate_batch(void *argument)
{
    count = 4 * MIB / block_size + 4;
    batch = pointer_table(count);
    for (size_t i = 0; i < count; i++)
        batch[i] = filled(block_size);
    return argument;
}

/* The two ends stay, so that the middle remains part of the heap. */
static void *free_batch(void *argument)
{
    for (size_t i = 1; i < count - 1; i++)
        free(batch[i]);
    return argument;
}

int main(int argc, char **argv)
{
    set_up(argc, argv);
    play(ALLOCATES, allocate_batch, NULL);
    play(FREES, free_batch, NULL);
    malloc_trim(0);
    misuse(batch[count / 2]);
}
