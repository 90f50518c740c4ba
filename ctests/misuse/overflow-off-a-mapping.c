/* The kernel packs mappings together, so the byte past a large block may belong to another one.
 * That must never be the allocator's own records: whatever writable memory has appeared since
 * start-up and borders on a block is overwritten here, and the heap must not notice. */
#include "check.h"

enum { BLOCKS = 24, REACH = 256 };

static uintptr_t first_mapping;

/* Through the kernel, which answers EFAULT where a store would crash. */
static void overwrite(int source, char *place)
{
    if ((uintptr_t)place < first_mapping)
        CHECK(read(source, place, REACH) == REACH || errno == EFAULT, "read: %s", strerror(errno));
}

int main(void)
{
    int noise = open("/dev/urandom", O_RDONLY);
    /* Too big for any hole, so libc's and the loader's mappings all lie above it. */
    first_mapping = (uintptr_t)pointer_table(MIB);
    char *block[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        for (int j = 0; j < 40; j++) /* Makes the allocator map more records. */
            CHECK(malloc(100 * KIB), "malloc failed");
        CHECK((block[i] = malloc(512 * MIB)), "malloc failed");
    }
    for (int i = 0; i < BLOCKS; i++) {
        overwrite(noise, block[i] + malloc_usable_size(block[i]));
        overwrite(noise, (char *)opaque(block[i]) - REACH);
    }
    CHECK_HEAP();
    for (int i = 0; i < BLOCKS; i++)
        free(block[i]);
    churn();
    CHECK_HEAP();
    return 0;
}
