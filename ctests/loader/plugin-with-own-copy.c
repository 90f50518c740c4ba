/* A plug-in that links the static library. Unlike the shared library, dlclose really unloads it. */
#include "check.h"

bool (*const keep_in_plugin)(void) = tide_is_active;

/* Where the plug-in binds to its own symbols, this is the first call that its copy sees. */
__attribute__((constructor)) static void allocate_while_loading(void) { free(filled(100)); }
