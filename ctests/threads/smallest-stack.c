/* A thread with the smallest stack that libc allows has room for our thread-local data and for
 * every slow path, its exit included. */
#include "check.h"

#include <limits.h>

static void *work(void *inherited)
{
    free_chain(*(Chain *)inherited);
    churn();
    free_chain(filled_chain(48, 16 * MIB));
    free_chain(filled_chain(5000, 16 * MIB));
    free(realloc(calloc(1, MIB), 64 * MIB));
    free(memalign(MIB, 100));
    CHECK(!malloc(opaque_size(PTRDIFF_MAX)), "an impossible size succeeded");
    malloc_trim(0);
    return filled(100);
}

int main(void)
{
    Chain inherited = filled_chain(200, 4 * MIB);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0, "the size was refused");
    CHECK(pthread_create(&thread, &attributes, work, &inherited) == 0, "pthread_create failed");
    free(join(thread));
    CHECK_HEAP();
    return 0;
}
