/* A plug-in that links the allocator brings it in through dlopen. Loading must not run out of
 * static TLS or disturb libc's allocator, which shares the process and owns the break, and a
 * thread that used the library must still exit safely after dlclose. The argument is its path. */
#include "check.h"

#include <dlfcn.h>

static void *(*late_malloc)(size_t);
static void (*late_free)(void *);
static pthread_barrier_t step;

static void *work(void *argument)
{
    pthread_barrier_wait(&step); /* Loaded. */
    for (size_t size = 8; size <= MIB; size *= 2) {
        void *block = late_malloc(size);
        CHECK(block, "malloc(%zu) failed in the loaded library", size);
        CHECK(!in_brk_heap(block), "the library took the break from libc");
        late_free(memset(block, FILL, size));
    }
    pthread_barrier_wait(&step); /* Used. */
    pthread_barrier_wait(&step); /* Closed. */
    return argument;
}

static void load_use_close(const char *path)
{
    void *from_libc = filled(100);
    pthread_t thread = spawn(work, NULL);
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library, "%s", dlerror());
    late_malloc = (void *(*)(size_t))dlsym(library, "malloc");
    late_free = (void (*)(void *))dlsym(library, "free");
    CHECK(late_malloc && late_malloc != malloc, "the library has no malloc of its own");
    CHECK(!((bool (*)(void))dlsym(library, "tide_is_active"))(), "it claims to be the process's malloc");
    CHECK(dlsym(RTLD_DEFAULT, "free") == (void *)free, "it took over libc's free");
    pthread_barrier_wait(&step);
    churn();
    pthread_barrier_wait(&step);
    CHECK(dlclose(library) == 0, "%s", dlerror());
    pthread_barrier_wait(&step);
    join(thread);
    free(from_libc);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2, "usage: LIBRARY");
    pthread_barrier_init(&step, NULL, 2);
    for (int i = 0; i < 20; i++)
        load_use_close(argv[1]);
    struct sigaction on_fault;
    sigaction(SIGSEGV, NULL, &on_fault);
    CHECK(on_fault.sa_handler == SIG_DFL, "it left a signal handler behind");
    pid_t child = fork(); /* Its fork handlers must not dangle either. */
    if (child != 0)
        reap(child);
    return 0;
}
