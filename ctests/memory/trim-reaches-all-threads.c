/* After four idle threads have freed 128 MiB around a few survivors, one malloc_trim from another
 * thread leaves only the survivors' pages and our tables, and says whether it released anything.
 * The argument is the block size. */
#include "survivors.h"

enum { THREADS = 4, EACH = 32 << 20, SURVIVORS = 16 };

static size_t size, count;
static void **block, *survivor[THREADS * SURVIVORS];
static pthread_barrier_t step;

static void *work(void *argument)
{
    size_t index = (uintptr_t)argument;
    void **mine = block + index * count;
    for (size_t i = 0; i < count; i++)
        mine[i] = sized_block(size);
    pthread_barrier_wait(&step); /* Allocated. */
    for (size_t i = 0; i < SURVIVORS; i++) {
        survivor[index * SURVIVORS + i] = mine[i * count / SURVIVORS];
        mine[i * count / SURVIVORS] = NULL;
    }
    for (size_t i = 0; i < count; i++)
        free(mine[i]);
    pthread_barrier_wait(&step); /* Freed. */
    sleep_forever();
}

int main(int argc, char **argv)
{
    size = number_argument(argc, argv, 1);
    count = EACH / size;
    block = pointer_table(THREADS * count);
    pthread_barrier_init(&step, NULL, THREADS + 1);
    long base = resident_bytes();
    for (uintptr_t i = 0; i < THREADS; i++)
        spawn(work, (void *)i);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);

    long before = resident_bytes() - base;
    int released = malloc_trim(0);
    long kept = resident_bytes() - base;
    CHECK(released == 1 || kept >= before, "malloc_trim released memory but returned %d", released);
    CHECK(malloc_trim(0) == 0, "a second malloc_trim claims to have released more");
    CHECK_AT_MOST(kept, touched_bytes(survivor, COUNT(survivor)) + overhead_of(THREADS * EACH), "kept");
    CHECK_HEAP();
    return 0;
}
