/* Sparse tables rely on a large calloc costing only the pages they write. A 256 MiB
 * table with four bytes written may add at most 16 MiB, room for four huge pages,
 * also when it takes the place of a table that was just freed. */
#include "check.h"

enum { TABLE_SIZE = 256 << 20 };

int main(void)
{
    long base = resident_bytes();
    for (int round = 0; round < 4; round++) {
        char *table = calloc(1, TABLE_SIZE);
        CHECK(table, "calloc failed");
        for (size_t at = 12345; at < TABLE_SIZE; at += TABLE_SIZE / 4) {
            CHECK(table[at] == 0, "calloc returned old data");
            table[at] = 1;
        }
        CHECK_AT_MOST(resident_bytes() - base, 16 * MIB, "a sparse table");
        free(table);
    }
    return 0;
}
