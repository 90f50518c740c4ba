/* Random operations agree with the shadow model, and leave every invariant intact. Each round has
 * new threads, which inherit the blocks of the last. Arguments: seed, threads. */
#include "model.h"

enum { ROUNDS = 12, OPERATIONS = 24000, MOST_THREADS = 256 };

static size_t thread_count;
static unsigned filling;

static void *work(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    for (size_t i = 0; i < OPERATIONS / thread_count; i++) {
        random_operation(&seed, filling);
        if (next_random(&seed) % 8000 == 0)
            malloc_trim(0);
    }
    return NULL;
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const Slot *)left)->block, b = (uintptr_t)((const Slot *)right)->block;
    return (a > b) - (a < b);
}

static void check_everything(void)
{
    qsort(slots, SLOTS, sizeof *slots, by_address);
    unsigned char *previous_end = NULL;
    for (Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->block) {
            check_slot(slot);
            CHECK(slot->block >= previous_end, "%p overlaps the block below", (void *)slot->block);
            previous_end = slot->block + (slot->usable ? slot->usable : 1);
        }
    CHECK_HEAP();
}

int main(int argc, char **argv)
{
    uint64_t seed = number_argument(argc, argv, 1);
    thread_count = number_argument(argc, argv, 2);
    CHECK(thread_count <= MOST_THREADS, "too many threads");
    for (int round = 0; round < ROUNDS; round++) {
        filling = round % 3 == 2 ? 2 : 100; /* Every third round drains the heap. */
        pthread_t thread[MOST_THREADS];
        for (size_t i = 1; i < thread_count; i++)
            thread[i] = spawn(work, (void *)next_random(&seed));
        work((void *)next_random(&seed));
        for (size_t i = 1; i < thread_count; i++)
            join(thread[i]);
        check_everything();
    }
    return 0;
}
