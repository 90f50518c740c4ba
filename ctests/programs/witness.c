/* Preloaded beside the library, this appends the name of each process that tidemalloc serves to
 * the file that WITNESS_FILE names. */
#include "check.h"

__attribute__((constructor)) static void testify(void)
{
    if (!tide_is_active())
        return;
    int file = open(getenv("WITNESS_FILE"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    say(file, "%s", program_invocation_short_name);
    close(file);
}
