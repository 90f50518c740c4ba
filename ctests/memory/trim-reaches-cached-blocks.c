/* Each of several threads frees a medium block of another's, which waits in its cache while it sleeps.
 * One malloc_trim releases those blocks' pages, whichever of the two heaps it comes to first. */
#include "check.h"

enum { THREADS = 4, SIZE = 60000 };

static char *block[THREADS];
static pthread_barrier_t step;

static void *work(void *argument)
{
    size_t index = (uintptr_t)argument;
    block[index] = filled(SIZE);
    filled(SIZE); /* Keeps the region in its heap. */
    pthread_barrier_wait(&step);
    free(block[(index + 1) % THREADS]);
    pthread_barrier_wait(&step);
    sleep_forever();
}

int main(void)
{
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (uintptr_t i = 0; i < THREADS; i++)
        spawn(work, (void *)i);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    usleep(200000);
    malloc_trim(0);
    for (size_t i = 0; i < THREADS; i++) {
        uintptr_t middle = (uintptr_t)block[i] + SIZE / 2;
        unsigned char state;
        CHECK(mincore((void *)(middle - middle % page_size()), 1, &state) == 0, "mincore failed");
        CHECK(!(state & 1), "block %zu is still resident", i);
    }
    CHECK_HEAP();
    return 0;
}
