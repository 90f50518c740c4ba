/* A thread cancelled inside the allocator would leave its locks held. With a cancellation pending
 * from before its first call, a thread must get through every function. */
#include "check.h"

static bool finished;

static void *work(void *argument)
{
    pthread_cancel(pthread_self());
    churn();
    free_chain(filled_chain(100, 16 * MIB));
    free(realloc(calloc(1, MIB), 64 * MIB));
    free(memalign(MIB, 100));
    malloc_trim(0);
    mallinfo2();
    malloc_stats();
    finished = true;
    pthread_testcancel();
    return argument;
}

int main(void)
{
    CHECK(on_new_thread(work, NULL) == PTHREAD_CANCELED, "cancellation was left disabled");
    CHECK(finished, "the thread was cancelled inside the allocator");
    return 0;
}
