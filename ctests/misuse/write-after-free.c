/* Writes into freed blocks. Arguments: block size, seed. */
#include "damage.h"

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1);
    uint64_t seed = number_argument(argc, argv, 2);
    unsigned kind = seed;
    bool whole = seed / 8 % 2;
    char *freed[BLOCKS / 4];
    for (size_t i = 0; i < BLOCKS; i++)
        allocate_live(i, size);
    for (size_t i = 0; i < COUNT(freed); i++)
        freed[i] = free_live(4 * i + 1);
    for (size_t i = 0; i < COUNT(freed); i++)
        scribble(freed[i], whole ? size : 16, kind, &seed);
    for (size_t i = 2; i < BLOCKS; i += 8)
        free_live(i);
    allocate_after_damage(size, &seed);
    return 0;
}
