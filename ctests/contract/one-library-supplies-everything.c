/* An entry point left to libc would hand out blocks that our free cannot take, or describe an
 * idle heap. The arguments name the symbols. */
#include "check.h"

#include <dlfcn.h>

static void *supplier(const char *name)
{
    Dl_info info;
    void *address = dlsym(RTLD_DEFAULT, name);
    CHECK(address && dladdr(address, &info), "%s is not defined", name);
    return info.dli_fbase;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        CHECK(supplier(argv[i]) == supplier("tide_is_active"), "%s is not ours", argv[i]);
    return 0;
}
