/* Two threads grow a block each at the same moment, under a limit with room for one to do so. */
#include "check.h"

#include <stdatomic.h>

enum { ROUNDS = 150, SIZE = 4 << 20, GROWN = 256 << 20 };

static atomic_int arrivals;

static void *grow(void *block)
{
    churn();
    for (arrivals++; arrivals % 2;) {}
    return realloc(block, GROWN);
}

int main(void)
{
    disable_huge_pages();
    tide_set_limit(GROWN / 2 * 3);
    for (int round = 0; round < ROUNDS; round++) {
        void *blocks[] = {filled(SIZE), filled(SIZE)};
        pthread_t other = spawn(grow, blocks[1]);
        void *own = grow(blocks[0]), *others = join(other);
        CHECK(!own != !others, "%s block grew in round %d", own ? "each" : "no", round);
        free(own ? own : blocks[0]);
        free(others ? others : blocks[1]);
    }
    CHECK_HEAP();
    return 0;
}
