/* A negative M_TRIM_THRESHOLD turns purging off, and any other value turns it on again. */
#include "check.h"

enum { BURST = 32 << 20 };

int main(void)
{
    long base = resident_bytes();
    mallopt(M_TRIM_THRESHOLD, -1);
    free_chain(filled_chain(5000, BURST));
    CHECK(resident_bytes() - base >= BURST, "memory was released");
    mallopt(M_TRIM_THRESHOLD, 128 << 10);
    CHECK_AT_MOST(resident_bytes() - base, BURST / 20 + 2 * MIB, "kept on resuming");
    free_chain(filled_chain(5000, BURST));
    CHECK_AT_MOST(resident_bytes() - base, BURST / 20 + 2 * MIB, "kept");
    return 0;
}
