/* The other names for allocating and freeing share one heap with malloc and free. */
#include "check.h"

#include <dlfcn.h>

#define ALIAS(name) ((__typeof__(name) *)find("__libc_" #name))

static void *find(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    CHECK(address, "%s is not defined", name);
    return address;
}

static size_t bytes_in_use(void)
{
    struct mallinfo2 figures = mallinfo2();
    return figures.uordblks + figures.hblkhd;
}

int main(void)
{
    void (*old_free)(void *) = (void (*)(void *))find("cfree");
    for (size_t size = 24; size < 4 * MIB; size *= 7) {
        size_t before = bytes_in_use();
        for (int i = 0; i < 100; i++) {
            free(ALIAS(malloc)(size));
            free(ALIAS(calloc)(1, size));
            free(ALIAS(realloc)(malloc(10), size));
            free(ALIAS(memalign)(64, size));
            free(ALIAS(valloc)(size));
            free(((void *(*)(size_t))find("__libc_pvalloc"))(size));
            ALIAS(free)(malloc(size));
            old_free(malloc(size));
            free_sized(malloc(size), size);
            free_aligned_sized(aligned_alloc(256, size), 256, size);
            /* After a realloc in place, the size no longer identifies the size class. */
            free_sized(realloc(malloc(size), size * 2 / 3), size * 2 / 3);
        }
        CHECK(bytes_in_use() < before + 50 * size, "blocks of %zu bytes were not freed", size);
    }
    free_sized(NULL, 10);
    free_aligned_sized(NULL, 64, 10);
    CHECK_HEAP();
    return 0;
}
