/* The kernel allows about 65000 mappings, after which malloc fails with memory to
 * spare. With every other one of 8000 blocks of 160 KiB freed, the allocator may
 * use at most one mapping per live MiB, enough for a heap of about 64 GiB. */
#include "check.h"

enum { BLOCKS = 8000, BLOCK_SIZE = 160 << 10, LIVE_MIB = BLOCKS / 2 * (BLOCK_SIZE >> 10) >> 10 };

static char *block[BLOCKS];

static int mappings(void)
{
    char text[4096];
    int count = 0, fd = open("/proc/self/maps", O_RDONLY);
    CHECK(fd >= 0, "cannot list the mappings");
    for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;)
        while (size-- > 0)
            count += text[size] == '\n';
    close(fd);
    return count;
}

int main(void)
{
    int base = mappings();
    for (int i = 0; i < BLOCKS; i++) {
        block[i] = malloc(BLOCK_SIZE);
        CHECK(block[i], "malloc failed at block %d", i);
        block[i][0] = 1;
    }
    for (int i = 0; i < BLOCKS; i += 2)
        free(block[i]);
    malloc_trim(0);
    int added = mappings() - base;
    CHECK(added <= LIVE_MIB, "too many mappings, limit %d: %d", LIVE_MIB, added);
    printf("mappings added %d\n", added);
    return 0;
}
