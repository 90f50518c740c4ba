/* Preloaded into another program, this writes the anonymous and huge-page bytes at its exit, and
 * whether tidemalloc served it, to the file that PROBE_FILE names. */
#include "check.h"

__attribute__((destructor)) static void report(void)
{
    bool (*volatile is_active)(void) = tide_is_active;
    int file = open(getenv("PROBE_FILE"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    say(file, "%ld %ld %d", resident_bytes(), huge_page_bytes(), is_active && is_active());
}
