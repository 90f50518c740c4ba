/* A cache of 128-byte entries is evicted down to one in 64, then refilled with
 * 1000-byte entries. The 8 KiB holes between survivors can hold them all, so
 * resident memory may be at most 1.5 times the 64 MiB that was live at the peak. */
#include "check.h"

enum { PEAK_MIB = 64, OLD_SIZE = 128, OLD_BLOCKS = 512 << 10, KEEP_EVERY = 64 };
enum { NEW_SIZE = 1000, NEW_BLOCKS = 56 << 10 };

int main(void)
{
    void **block = pointer_table(OLD_BLOCKS);
    long base = resident_bytes();
    for (int i = 0; i < OLD_BLOCKS; i++)
        block[i] = filled(OLD_SIZE);
    for (int i = 0; i < OLD_BLOCKS; i++)
        if (i % KEEP_EVERY)
            free(block[i]);
    for (int i = 0; i < NEW_BLOCKS; i++)
        memset(filled(NEW_SIZE), 0x33, NEW_SIZE);
    CHECK_AT_MOST(resident_bytes() - base, PEAK_MIB * MIB * 3 / 2, "resident");
    for (int i = 0; i < OLD_BLOCKS; i += KEEP_EVERY)
        CHECK(all_bytes(block[i], OLD_SIZE, FILL), "a survivor was damaged");
    return 0;
}
