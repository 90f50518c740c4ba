/* The three aligned functions differ in what they make of a bad alignment. */
#include "check.h"

static void gives(void *block, size_t alignment, const char *call)
{
    CHECK(block && (uintptr_t)block % alignment == 0, "%s gave %p", call, block);
}

/* Several blocks, kept live, so that none is aligned by luck. */
#define GIVES(call, alignment) \
    for (int i = 0; i < 8; i++) \
    gives(call, alignment, #call)

#define FAILS(call, error) \
    do { \
        errno = 0; \
        CHECK(!call && errno == error, "%s did not fail with %s", #call, #error); \
    } while (0)

int main(void)
{
    size_t top = opaque_size((size_t)1 << 63);
    void *untouched = &top, *block = untouched;

    static const size_t invalid[] = {0, 1, 2, 4, 12, 24, 4097, SIZE_MAX};
    for (size_t i = 0; i < COUNT(invalid); i++) {
        errno = EDOM;
        CHECK(posix_memalign(&block, invalid[i], 64) == EINVAL, "alignment %zu accepted", invalid[i]);
        CHECK(block == untouched && errno == EDOM, "alignment %zu had side effects", invalid[i]);
    }
    CHECK(posix_memalign(&block, top, 64) == ENOMEM && block == untouched, "2^63 accepted");
    CHECK(errno == ENOMEM, "posix_memalign left errno %d", errno);

    GIVES(memalign(opaque_size(0), 10), 16);
    GIVES(memalign(opaque_size(3), 10), 16);
    GIVES(memalign(opaque_size(24), 10), 32);
    GIVES(memalign(opaque_size(4097), 10), 8192);
    FAILS(memalign(top, 10), ENOMEM);
    FAILS(memalign(top + 1, 10), EINVAL);

    GIVES(aligned_alloc(1, 10), 16);
    GIVES(aligned_alloc(256, 10), 256);
    FAILS(aligned_alloc(opaque_size(0), 10), EINVAL);
    FAILS(aligned_alloc(opaque_size(24), 48), EINVAL);
    FAILS(aligned_alloc(top, 10), ENOMEM);

    CHECK(malloc_usable_size(pvalloc(1)) >= page_size(), "pvalloc did not round up");
    CHECK_HEAP();
    return 0;
}
