/* A plug-in that links the static library. Unlike the shared library, dlclose really unloads it. */
#include "check.h"

bool (*const keep_in_plugin)(void) = tide_is_active;
