/* Under ulimit -v or ulimit -d of 256 MiB, a program must start, get at least 75% of the limit,
 * see NULL with ENOMEM at the end, also on a thread that has never allocated, and after freeing
 * everything be able to use half the limit for another size range.
 * Arguments: `-v` or `-d`, block size. */
#include "check.h"

#include <semaphore.h>

enum { LIMIT = 256 << 20 };

static sem_t exhausted;

static void *allocate_late(void *argument)
{
    sem_wait(&exhausted);
    for (size_t size = 16; size <= MIB; size *= 16) {
        Chain chain = take_chain(size, LIMIT);
        CHECK(chain.error == ENOMEM, "a new thread saw errno %d", chain.error);
        free_chain(chain);
    }
    return argument;
}

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 2);
    if (argc == 3) {
        int resource = argument_is(argc, argv, 1, "-v") ? RLIMIT_AS : RLIMIT_DATA;
        CHECK(setrlimit(resource, &(struct rlimit){LIMIT, LIMIT}) == 0, "setrlimit failed");
        execl("/proc/self/exe", argv[0], argv[1], argv[2], "limited", (char *)NULL);
        FAIL("exec: %s", strerror(errno));
    }
    sem_init(&exhausted, 0, 0);
    pthread_t late = spawn(allocate_late, NULL);
    Chain chain = take_chain(size, LIMIT);
    CHECK(chain.error == ENOMEM, "errno %d after %zu bytes", chain.error, chain.bytes);
    CHECK(chain.bytes >= LIMIT / 4 * 3, "only %zu MiB of the limit are usable", chain.bytes / MIB);
    sem_post(&exhausted);
    join(late);
    CHECK_HEAP();
    free_chain(chain);
    free(filled(LIMIT / 2));
    free_chain(filled_chain(size == 64 ? 4000 : 64, LIMIT / 2));
    CHECK_HEAP();
    return 0;
}
