/* At a limit of 64 MiB allocation fails cleanly, but only after the free memory of every size and
 * thread has been put to use. The limit comes from the `environment` or from a `call`. */
#include "check.h"

#include <semaphore.h>

enum { LIMIT = 64 << 20 };

static long base;
static sem_t done;

static void exhaust(size_t size)
{
    void *old = filled(size);
    Chain chain = take_chain(size, 2 * LIMIT);
    CHECK(chain.error == ENOMEM, "size %zu: errno %d after %zu bytes", size, chain.error, chain.bytes);
    CHECK(chain.bytes >= LIMIT / 8 * 7, "size %zu: only %zu MiB are usable", size, chain.bytes / MIB);
    CHECK_AT_MOST(tide_committed(), LIMIT, "committed");
    CHECK(tide_committed() >= chain.bytes, "committed bytes are fewer than live ones");
    CHECK_AT_MOST(resident_bytes() - base, LIMIT + overhead_of(LIMIT), "resident");

    CHECK(!calloc(1, 16 * MIB) && !memalign(MIB, 16 * MIB), "another function passed the limit");
    errno = 0;
    CHECK(!realloc(opaque(old), 16 * MIB) && errno == ENOMEM, "realloc passed the limit");
    CHECK(all_bytes(old, size, FILL), "a failed realloc damaged the block");
    CHECK_HEAP();
    free(old);
    free_chain(chain);
}

static void *exhaust_and_sleep(void *size)
{
    exhaust((uintptr_t)size);
    sem_post(&done);
    sleep_forever();
}

int main(int argc, char **argv)
{
    static const size_t sizes[] = {64, MIB, 5000, 1024, 200000, 100000};
    if (argument_is(argc, argv, 1, "call"))
        tide_set_limit(LIMIT);
    sem_init(&done, 0, 0);
    base = resident_bytes();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        exhaust(sizes[i]);
        spawn(exhaust_and_sleep, (void *)sizes[COUNT(sizes) - 1 - i]);
        sem_wait(&done);
    }

    tide_set_limit(0);
    void *over = filled(2 * LIMIT);
    tide_set_limit(LIMIT);
    CHECK(!malloc(16 * MIB), "a limit below the heap's size is not in force");
    free(over);
    free(filled(16 * MIB));
    return 0;
}
