/* Run with a small TIDEMALLOC_LIMIT, which a set-id program must ignore. */
#include "check.h"

#include <sys/auxv.h>

int main(void)
{
    CHECK(getenv("TIDEMALLOC_LIMIT"), "the limit is not set");
    if (!getauxval(AT_SECURE))
        SKIP("the set-id bit has no effect here (nosuid or no_new_privs)");
    free(filled(64 * MIB));
    return 0;
}
