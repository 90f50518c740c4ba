/* A C program, with no C++ runtime at start-up, loads each C++ plug-in named and runs its checks.
 * The first argument is `local` or `global`, the scope of the plug-ins' symbols. */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    CHECK(!dlsym(RTLD_DEFAULT, "__cxa_throw"), "a C++ runtime is already loaded");
    int scope = argument_is(argc, argv, 1, "global") ? RTLD_GLOBAL : RTLD_LOCAL;
    for (int round = 0; round < 2; round++)
        for (int i = 2; i < argc; i++) {
            void *plugin = dlopen(argv[i], RTLD_NOW | scope);
            CHECK(plugin, "%s", dlerror());
            ((void (*)(void))dlsym(plugin, "run_checks"))();
        }
    return 0;
}
