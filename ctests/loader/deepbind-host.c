/* A plug-in loaded with RTLD_DEEPBIND binds straight to libc, yet still trades blocks with the
 * program. Both directions must work. Arguments: the plug-in, and `now`, `lazy` or `dlmopen`. */
#include "check.h"

#include <dlfcn.h>

enum { WAYS = 9 };

#ifdef WRAP_DLOPEN
/* Asking for a version finds libc's function, so the library never sees the call. */
void *dlopen(const char *file, int mode)
{
    void *next = dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.2.5");
    next = next ? next : dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.17");
    return ((void *(*)(const char *, int))next)(file, mode);
}
#endif

int main(int argc, char **argv)
{
    int binding = argument_is(argc, argv, 2, "now") ? RTLD_NOW : RTLD_LAZY;
    void *plugin = argument_is(argc, argv, 2, "dlmopen")
                       ? dlmopen(LM_ID_BASE, argv[1], binding | RTLD_DEEPBIND)
                       : dlopen(argv[1], binding | RTLD_DEEPBIND);
    CHECK(plugin, "%s", dlerror());
    void *(*allocate)(int, size_t) = (void *(*)(int, size_t))dlsym(plugin, "plugin_allocate");
    void (*release)(void *, size_t) = (void (*)(void *, size_t))dlsym(plugin, "plugin_release");
    for (size_t size = 16; size <= MIB; size *= 16) {
        for (int way = 0; way < WAYS; way++) {
            void *block = allocate(way, size);
            CHECK(block && malloc_usable_size(block) >= size, "way %d gave a bad block", way);
            free(memset(block, FILL, size));
        }
        release(filled(size), size);
    }
    CHECK_HEAP();
    return 0;
}
