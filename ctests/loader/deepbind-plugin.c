/* Loaded with RTLD_DEEPBIND, this looks up the allocation functions in libc first. */
#include "check.h"

/* NULL when `way` is past the last. */
void *plugin_allocate(int way, size_t size)
{
    void *block = NULL;
    switch (way) {
    case 0: return malloc(size);
    case 1: return calloc(1, size);
    case 2: return realloc(strdup("from inside libc"), size);
    case 3: return reallocarray(NULL, 1, size);
    case 4: return memalign(64, size);
    case 5: return aligned_alloc(64, size);
    case 6: return posix_memalign(&block, 64, size) == 0 ? block : NULL;
    case 7: return valloc(size);
    case 8: return pvalloc(size);
    default: return NULL;
    }
}

void plugin_release(void *block, size_t size)
{
    CHECK(malloc_usable_size(block) >= size, "the plug-in sees the wrong usable size");
    block = realloc(block, 2 * size);
    CHECK(block && all_bytes(block, size, FILL), "the plug-in's realloc lost the contents");
    free(block);
}
