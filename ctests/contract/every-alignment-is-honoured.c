/* Every aligned entry point must honour every power of two up to 64 MiB and give
 * blocks that realloc, free and malloc_usable_size accept. Plain malloc must align
 * even the tiniest block for max_align_t, as compilers have assumed it does. */
#include "check.h"

static void use(void *p, size_t alignment, size_t size, const char *call)
{
    CHECK(p && (uintptr_t)p % alignment == 0, "%s: size %zu, alignment %zu gave %p", call, size,
          alignment, p);
    size_t usable = malloc_usable_size(p);
    CHECK(usable >= size, "%s: usable size %zu is below %zu", call, usable, size);
    memset(p, FILL, size);
    if (usable > size)
        ((char *)p)[usable - 1] = 1;
    p = realloc(p, size + 5000);
    CHECK(p && all_bytes(p, size, FILL), "%s: realloc lost the contents", call);
    free(p);
}

int main(void)
{
    static const size_t sizes[] = {1, 256, 1024, 65536, 131071, 131072, 2 << 20};
    size_t page = page_size();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t size = sizes[i];
        for (size_t alignment = 1; alignment <= 64 << 20; alignment *= 2) {
            void *first = aligned_alloc(alignment, size), *second = memalign(alignment, size);
            void *third = NULL;
            if (alignment >= sizeof(void *)) {
                CHECK(posix_memalign(&third, alignment, size) == 0, "posix_memalign failed");
                use(third, alignment, size, "posix_memalign");
            }
            use(first, alignment, size, "aligned_alloc");
            use(second, alignment, size, "memalign");
        }
        use(valloc(size), page, size, "valloc");
        use(pvalloc(size), page, (size + page - 1) / page * page, "pvalloc");
    }
    for (size_t size = 256; size > 0; size--)
        for (int i = 0; i < 8; i++)
            CHECK((uintptr_t)filled(size) % _Alignof(max_align_t) == 0,
                  "malloc(%zu) is not aligned for max_align_t", size);
    CHECK_HEAP();
    return 0;
}
