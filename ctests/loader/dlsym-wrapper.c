/* Wraps `dlsym` as graphics overlays and tracers do: it opens libc to find the real one, and its own
 * frame becomes the one that RTLD_NEXT counts from. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stddef.h>

void *dlsym(void *restrict handle, const char *restrict name)
{
    void *library = dlopen(LIBDL_SO, RTLD_LAZY);
    void *real = dlvsym(library, "dlsym", "GLIBC_2.2.5");
    real = real ? real : dlvsym(library, "dlsym", "GLIBC_2.17");
    void *symbol = ((void *(*)(void *, const char *))real)(handle, name);
    dlclose(library);
    return symbol;
}
