/* Programs rely on what glibc does at the extremes: an impossible size gives NULL
 * and ENOMEM and leaves the old block intact, a zero size gives a unique block. */
#include "check.h"

#define REFUSED(call) \
    do { \
        errno = 0; \
        void *result = call; \
        int error = errno; \
        CHECK(!result, "%s succeeded with n = %#zx", #call, n); \
        CHECK(error == ENOMEM, "%s left errno %d with n = %#zx", #call, error, n); \
    } while (0)

static volatile size_t impossible[] = {
    SIZE_MAX, SIZE_MAX - 15, SIZE_MAX - 4095, SIZE_MAX - (2 << 20),
    (size_t)PTRDIFF_MAX + 1, PTRDIFF_MAX, (size_t)1 << 62, (size_t)1 << 57,
};

static void refuse(size_t n, size_t old_size)
{
    void *old = filled(old_size), *out = old;
    REFUSED(malloc(n));
    REFUSED(calloc(1, n));
    REFUSED(calloc(n, 4));
    REFUSED(calloc(n, n));
    REFUSED(realloc(opaque(old), n));
    REFUSED(reallocarray(opaque(old), n, 4));
    REFUSED(memalign(4096, n));
    REFUSED(aligned_alloc(64, n));
    REFUSED(valloc(n));
    REFUSED(pvalloc(n));
    CHECK(posix_memalign(&out, 4096, n) == ENOMEM && out == old, "posix_memalign mishandled %#zx", n);
    CHECK(all_bytes(old, old_size, FILL), "a failed realloc damaged the block");
    free(old);
}

int main(void)
{
    void *aligned = NULL;
    CHECK(posix_memalign(&aligned, 64, 0) == 0, "posix_memalign refused size 0");
    void *empty[] = {
        malloc(0), malloc(0), calloc(0, 8), calloc(8, 0), calloc(0, impossible[0]),
        realloc(NULL, 0), reallocarray(NULL, 0, 8), aligned, memalign(64, 0), memalign(MIB, 0),
        memalign(MIB, 0), aligned_alloc(4096, 0), valloc(0), pvalloc(0),
    };
    for (size_t i = 0; i < COUNT(empty); i++) {
        CHECK(empty[i], "zero-size request %zu returned NULL", i);
        for (size_t j = 0; j < i; j++)
            CHECK(empty[i] != empty[j], "two zero-size blocks share an address");
    }
    for (size_t i = 0; i < COUNT(empty); i++)
        free(empty[i]);
    CHECK(malloc_usable_size(NULL) == 0, "malloc_usable_size(NULL) is not 0");
    for (size_t i = 0; i < COUNT(impossible); i++) {
        refuse(impossible[i], 100);
        refuse(impossible[i], 10000);
        refuse(impossible[i], MIB);
    }
    size_t n = opaque_size((size_t)1 << 32); /* Its square wraps to 0. */
    REFUSED(calloc(n, n));
    REFUSED(reallocarray(NULL, n, n));
    CHECK_HEAP();
    return 0;
}
