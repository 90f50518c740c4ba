/* The program moves the break itself, up and down by odd amounts, before and between our own
 * moves. Its memory is never handed out, cleared or cut off, and what it leaves behind in a
 * partial page does not show through calloc. The argument is a seed. */
#include "check.h"

enum { ROUNDS = 60, FOREIGN = 0x77 };

static struct {
    char *start;
    size_t size;
} taken[ROUNDS + 1];
static size_t taken_count;

static void take(size_t size)
{
    char *start = sbrk(size);
    CHECK(start != (void *)-1, "sbrk(%zu) failed", size);
    taken[taken_count].start = memset(start, FOREIGN, size);
    taken[taken_count++].size = size;
}

/* Only what is still at the top can be given back. */
static void give_back(uint64_t *seed)
{
    size_t *size = &taken[taken_count - 1].size, part = next_random(seed) % (*size + 1);
    if (sbrk(0) == taken[taken_count - 1].start + *size) {
        CHECK(sbrk(-(intptr_t)part) != (void *)-1, "cannot lower the break");
        *size -= part;
    }
}

static void take_first(int argc, char **argv)
{
    (void)argc, (void)argv;
    take(12345);
}
BEFORE_CONSTRUCTORS(take_first);

static Chain zeroed_chain(size_t size, size_t bytes)
{
    Chain chain = {0};
    for (; chain.bytes < bytes; chain.bytes += size) {
        void **block = calloc(1, size);
        CHECK(block && (uintptr_t)block % 16 == 0, "calloc(1, %zu) gave %p", size, (void *)block);
        CHECK(all_bytes(block, size, 0), "calloc(1, %zu) is not zero", size);
        memset(block, FILL, size);
        *block = chain.head;
        chain.head = block;
    }
    return chain;
}

int main(int argc, char **argv)
{
    static const size_t sizes[] = {48, 1000, 5000, 131071};
    uint64_t seed = number_argument(argc, argv, 1);
    Chain chains[4] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        take(1 + next_random(&seed) % (round % 2 ? 5000 : 300000));
        Chain *chain = &chains[next_random(&seed) % COUNT(chains)];
        free_chain(*chain);
        if (next_random(&seed) % 2)
            malloc_trim(0);
        if (next_random(&seed) % 2)
            give_back(&seed);
        *chain = zeroed_chain(sizes[round % COUNT(sizes)], next_random(&seed) % (round * 100 * KIB + 1));
        for (size_t i = 0; i < taken_count; i++)
            CHECK(all_bytes(taken[i].start, taken[i].size, FOREIGN), "the program's memory changed");
        CHECK_HEAP();
    }
    return 0;
}
