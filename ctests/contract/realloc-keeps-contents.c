/* realloc between any two sizes keeps every usable byte that fits, and size 0 follows the host's
 * libc: glibc frees the block and returns NULL, musl returns a block. */
#include "check.h"

static const size_t sizes[] = {1,    16,    17,     1000,   1024,    1025,       4096,
                               9000, 70000, 131071, 131072, 1000000, 5 * MIB + 1};

static void resize(size_t from, size_t to, size_t alignment)
{
    unsigned char *block = memalign(alignment, from);
    size_t usable = malloc_usable_size(block);
    CHECK(block && usable >= from, "a block of %zu has %zu usable bytes", from, usable);
    for (size_t i = 0; i < usable; i++)
        block[i] = i % 251;
    void *neighbour = filled(from);
    block = realloc(block, to);
    CHECK(block && (uintptr_t)block % 16 == 0, "%zu to %zu gave %p", from, to, (void *)block);
    CHECK(malloc_usable_size(block) >= to, "%zu to %zu gave too little", from, to);
    for (size_t i = 0; i < usable && i < to; i++)
        CHECK(block[i] == i % 251, "%zu to %zu lost byte %zu", from, to, i);
    memset(block, 1, malloc_usable_size(block));
    CHECK(all_bytes(neighbour, from, FILL), "%zu to %zu overlaps a neighbour", from, to);
    free(neighbour);
    free(block);
}

static void resize_to_zero(size_t size)
{
    size_t before = tide_committed();
    for (int i = 0; i < 64; i++) {
        void *block = filled(size);
        errno = EDOM;
        block = i % 2 ? realloc(block, 0) : reallocarray(block, 0, 8);
#ifdef __GLIBC__
        CHECK(!block && errno == EDOM, "size 0 gave %p and errno %d", block, errno);
#else
        CHECK(block, "size 0 gave NULL");
        free(block);
#endif
    }
    CHECK_AT_MOST(tide_committed() - before, 4 * size + MIB, "left by realloc to 0");
}

int main(void)
{
    for (size_t from = 0; from < COUNT(sizes); from++) {
        for (size_t to = 0; to < COUNT(sizes); to++) {
            resize(sizes[from], sizes[to], 16);
            resize(sizes[from], sizes[to], 8192);
        }
        resize_to_zero(sizes[from]);
    }
    CHECK_HEAP();
    return 0;
}
