/* The heap outlives everything: exit handlers, destructors, stdio's last flush, and other threads
 * that are still running. With the argument `pthread_exit`, the main thread leaves first. */
#include "check.h"

static void *kept;

static void *keep_churning(void *rounds)
{
    for (uintptr_t i = 0; i < (uintptr_t)rounds; i++)
        churn();
    return NULL;
}

__attribute__((destructor)) static void destroy(void) { churn(); }

/* exit flushes streams after it has run every library's destructors. */
static ssize_t last_write(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    if (size == 0)
        return 0; /* musl ends a flush with an empty write. */
    churn();
    CHECK(all_bytes(kept, 100, FILL), "a block did not survive");
    free(kept);
    return write(1, data, size);
}

int main(int argc, char **argv)
{
    kept = filled(100);
    atexit(churn);
    fputs("flushed", fopencookie(NULL, "w", (cookie_io_functions_t){.write = last_write}));
    bool main_leaves = argument_is(argc, argv, 1, "pthread_exit");
    spawn(keep_churning, (void *)(main_leaves ? 200 : UINTPTR_MAX));
    if (main_leaves)
        pthread_exit(NULL);
    return 0;
}
