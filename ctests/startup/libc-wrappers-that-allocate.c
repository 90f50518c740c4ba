/* Tracing, fake-time and virtual-filesystem shims wrap libc calls and allocate inside the wrapper.
 * An allocator that reaches the kernel through those wrappers re-enters itself; it must neither
 * hang nor recurse without end. */
#include "check.h"

#include <dlfcn.h>
#include <sched.h>
#include <time.h>

static __thread int depth;

static void *note_call(const char *name)
{
    static const size_t sizes[] = {40, 3000, 300000};
    CHECK(++depth < 20, "endless recursion through %s", name);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *record = calloc(1, sizes[i]);
        CHECK(record, "calloc failed inside the %s wrapper", name);
        free(record);
    }
    depth--;
    return dlsym(RTLD_NEXT, name);
}

#define WRAP(result, name, parameters, arguments) \
    result name parameters { return ((__typeof__(name) *)note_call(#name))arguments; }

WRAP(void *, sbrk, (intptr_t change), (change))
WRAP(int, brk, (void *top), (top))
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))
WRAP(void *, mremap, (void *at, size_t old, size_t size, int flags, ...), (at, old, size, flags))
WRAP(int, munmap, (void *at, size_t size), (at, size))
WRAP(int, mprotect, (void *at, size_t size, int access), (at, size, access))
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice))
WRAP(int, open, (const char *path, int flags, ...), (path, flags))
WRAP(ssize_t, read, (int file, void *buffer, size_t size), (file, buffer, size))
WRAP(int, clock_gettime, (clockid_t clock, struct timespec *now), (clock, now))
WRAP(pid_t, getpid, (void), ())
WRAP(int, sched_yield, (void), ())
WRAP(long, sysconf, (int name), (name))
WRAP(char *, getenv, (const char *name), (name))
WRAP(int, pthread_mutex_lock, (pthread_mutex_t *mutex), (mutex))
WRAP(int, pthread_key_create, (pthread_key_t *key, void (*destroy)(void *)), (key, destroy))
WRAP(int, pthread_setspecific, (pthread_key_t key, const void *value), (key, value))

static void *work(void *argument)
{
    for (int i = 0; i < 20; i++)
        churn();
    free_chain(filled_chain(100, 16 * MIB));
    free(realloc(filled(8 * MIB), 256 * MIB));
    malloc_trim(0);
    return argument;
}

int main(void)
{
    CHECK(dlsym(RTLD_DEFAULT, "sbrk") == (void *)sbrk, "the wrappers are not exported");
    pthread_t thread = spawn(work, NULL);
    work(NULL);
    join(thread);
    CHECK_HEAP();
    return 0;
}
