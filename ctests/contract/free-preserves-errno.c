/* Error paths call free between a failed call and reading errno, so free must not
 * change it, even when its own system calls fail: on a contended lock, or when it
 * tries to discard pages that the program has locked. */
#include "check.h"

enum { THREADS = 4, BLOCKS = 256 };

static void checked_free(void *p, size_t size)
{
    errno = EDOM;
    free(p);
    int seen = errno;
    CHECK(seen == EDOM, "free of %zu bytes set errno to %d", size, seen);
}

static void *contend(void *argument)
{
    void *block[BLOCKS];
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < BLOCKS; i++)
            CHECK((block[i] = malloc(16 << i % 15)), "malloc failed");
        for (int i = 0; i < BLOCKS; i++)
            checked_free(block[i], 16 << i % 15);
    }
    return argument;
}

int main(void)
{
    checked_free(NULL, 0);
    for (size_t size = 16 << 10; size <= 16 << 20; size *= 4) {
        char *block[BLOCKS];
        int count = size <= 256 << 10 ? BLOCKS : 4;
        for (int i = 0; i < count; i++) {
            block[i] = filled(size);
            CHECK(i % 4 || mlock(block[i] + size / 2, 1) == 0, "mlock failed");
        }
        for (int i = 0; i < count; i++)
            checked_free(block[i], size);
        munlockall();
    }
    pthread_t thread[THREADS];
    for (int i = 0; i < THREADS; i++)
        thread[i] = spawn(contend, NULL);
    for (int i = 0; i < THREADS; i++)
        join(thread[i]);
    return 0;
}
