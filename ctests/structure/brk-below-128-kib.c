/* 131,071 bytes come from the brk heap and 131,072 do not: from every function, on any thread,
 * and when realloc crosses the line either way. */
#include "check.h"

enum { LINE = 128 << 10 };

static void *placed(void *block, size_t size, const char *call)
{
    CHECK(block, "%s of %zu failed", call, size);
    CHECK(in_brk_heap(block) == (size < LINE), "%s of %zu is on the wrong side: %p", call, size, block);
    return block;
}

static void *check_every_size(void *argument)
{
    static const size_t sizes[] = {1, 1024, 1025, LINE - 17, LINE - 1, LINE, LINE + 1, MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t size = sizes[i];
        free(placed(calloc(1, size), size, "calloc"));
        free(placed(memalign(64, size), size, "memalign"));
        free(placed(valloc(size), size, "valloc"));
        for (size_t j = 0; j < COUNT(sizes); j++) {
            void *block = placed(realloc(placed(filled(size), size, "malloc"), sizes[j]), sizes[j], "realloc");
            CHECK(all_bytes(block, size < sizes[j] ? size : sizes[j], FILL), "realloc lost bytes");
            free(block);
        }
    }
    return argument;
}

int main(void)
{
    on_new_thread(check_every_size, NULL);
    check_every_size(NULL);
    on_new_thread(check_every_size, NULL);
    return 0;
}
