/* Wraps `dlopen` in the usual way, and says so. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <stdio.h>

void *dlopen(const char *file, int mode)
{
    puts("wrapped");
    return ((void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen"))(file, mode);
}
