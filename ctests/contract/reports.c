/* malloc_info writes XML to stdout and malloc_stats text to stderr, while a known block is live.
 * The stream's own writes allocate, so neither may hold a lock. */
#include "check.h"

static ssize_t allocate_and_write(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    churn();
    return write(1, data, size);
}

int main(void)
{
    filled(7 * MIB);
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = allocate_and_write});
    CHECK(stream && setvbuf(stream, NULL, _IONBF, 0) == 0, "cannot set up the stream");
    malloc_stats();
    CHECK(malloc_info(1, stream) == EINVAL, "malloc_info accepted an option");
    CHECK(malloc_info(0, stream) == 0, "malloc_info failed");
    return 0;
}
