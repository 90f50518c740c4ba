/* Writes over the 16 bytes before a medium block, live or free, where other allocators keep a
 * header, then frees around it.
 * Arguments: block size, seed. */
#include "damage.h"

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1);
    uint64_t seed = number_argument(argc, argv, 2);
    unsigned kind = seed % 9;
    for (size_t i = 0; i < BLOCKS; i++)
        allocate_live(i, i == 1 ? 3 * size : size);
    size_t victim = 50 + next_random(&seed) % 100;
    char *header = live[victim].start - 16;
    if (next_random(&seed) % 2) {
        free_live(victim);
        malloc_trim(0); /* Out of any cache, and into a bin. */
    }

    size_t part = next_random(&seed) % 3;
    if (kind == 8)
        memcpy(header, live[1].start - 16, 16); /* What precedes a bigger block. */
    else
        scribble(header + (part == 1 ? 8 : 0), part == 2 ? 16 : 8, kind, &seed);

    /* Those bytes may be the end of a neighbour, which the allocator cannot answer for. */
    for (size_t i = 0; i < BLOCKS; i++)
        if (live[i].start < header && header < live[i].start + live[i].size)
            live[i].size = header - live[i].start;

    for (size_t i = victim - 1; i <= victim + 1; i++)
        if (next_random(&seed) % 3)
            free_live(i);
    malloc_trim(0);
    allocate_after_damage(size, &seed);
    return 0;
}
