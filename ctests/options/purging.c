/* Prints what percentage of a freed burst stays resident, then the same after malloc_trim. */
#include "check.h"

int main(void)
{
    long base = resident_bytes(), total = 3 * 32 * MIB;
    Chain chains[] = {filled_chain(200, 32 * MIB), filled_chain(20000, 32 * MIB), filled_chain(MIB, 32 * MIB)};
    for (size_t i = 0; i < COUNT(chains); i++)
        free_chain(chains[i]);
    long kept = resident_bytes() - base;
    malloc_trim(0);
    say(1, "%ld %ld", kept * 100 / total, (resident_bytes() - base) * 100 / total);
    return 0;
}
