/* The library's `dlopen` works where libc comes before it, as it must for a deep-bound plug-in that
 * links the library. Failures read as libc's do. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <string.h>

int main(void)
{
    void *library = dlopen("libtidemalloc.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return 1;
    void *(*open)(const char *, int) = (void *(*)(const char *, int))dlsym(library, "dlopen");
    if (open == dlopen || open(NULL, RTLD_LAZY) != dlopen(NULL, RTLD_LAZY) || dlerror())
        return 2;
    return open("absent.so", RTLD_LAZY) || !strstr(dlerror(), "absent.so: cannot open") ? 3 : 0;
}
