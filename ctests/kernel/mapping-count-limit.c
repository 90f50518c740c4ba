/* With every mapping that the kernel allows in use, mmap fails, and so can munmap, mremap and
 * madvise. Calls then succeed or fail cleanly, and the heap recovers when there is room again. */
#include "check.h"

static void *block[64];

static size_t size_of(size_t index) { return (size_t)64 << index % 17; }

int main(void)
{
    size_t limit = proc_number("/proc/sys/vm/max_map_count", ""), page = page_size();
    if (limit > 2000000)
        SKIP("vm.max_map_count is too high to reach: %zu", limit);
    for (size_t i = 0; i < COUNT(block); i++)
        block[i] = filled(size_of(i));

    size_t length = 2 * limit * page;
    char *comb = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(comb != MAP_FAILED, "cannot reserve the range");
    for (size_t at = page; mprotect(comb + at, page, PROT_READ) == 0;)
        CHECK((at += 2 * page) < length, "the limit was never reached");
    while (mmap(NULL, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    }

    for (size_t i = 0; i < COUNT(block); i++) {
        size_t size = size_of(i);
        errno = 0;
        void *grown = realloc(block[i], 40 * size);
        CHECK(grown || errno == ENOMEM, "realloc failed with errno %d", errno);
        block[i] = grown ? grown : block[i];
        CHECK(all_bytes(block[i], size, FILL), "realloc damaged a block of %zu", size);
        errno = EDOM;
        free(block[i]);
        CHECK(errno == EDOM, "free set errno to %d", errno);
        block[i] = calloc(1, size);
        CHECK(block[i] ? all_bytes(block[i], size, 0) : errno == ENOMEM, "calloc(1, %zu) is wrong", size);
    }
    for (size_t size = 64; size <= MIB; size *= 128) {
        Chain chain = take_chain(size, 64 * MIB);
        CHECK(chain.bytes >= 64 * MIB || chain.error == ENOMEM, "errno %d", chain.error);
        free_chain(chain);
    }
    malloc_trim(0);
    CHECK_HEAP();

    CHECK(munmap(comb, length) == 0, "cannot unmap the range");
    churn();
    free(filled(64 * MIB));
    CHECK_HEAP();
    return 0;
}
