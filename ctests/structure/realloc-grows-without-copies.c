/* Growing one buffer to 192 MiB in 4 KiB steps must not copy it at each step or
 * hold two copies at once: the pages that it faults in may add up to three times the final
 * size, and peak resident memory to 1.25 times. */
#include "check.h"

enum { STEP = 4096, FINAL_MIB = 192 };

int main(void)
{
    disable_huge_pages();
    long base = peak_resident_bytes(), faults = page_faults();
    size_t steps = ((size_t)FINAL_MIB << 20) / STEP;
    char *buffer = NULL;
    for (size_t i = 0; i < steps; i++) {
        buffer = realloc(buffer, (i + 1) * STEP);
        CHECK(buffer, "realloc failed");
        memset(buffer + i * STEP, i % 251, STEP);
    }
    for (size_t i = 0; i < steps; i++)
        CHECK(all_bytes(buffer + i * STEP, STEP, i % 251), "the contents changed");
    CHECK_AT_MOST((page_faults() - faults) * page_size(), 3 * FINAL_MIB * MIB, "faulted in");
    CHECK_AT_MOST(peak_resident_bytes() - base, FINAL_MIB * MIB * 5 / 4, "peak");
    return 0;
}
