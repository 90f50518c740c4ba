/* Each of many short threads adds a few blocks to the heap. The next must carry on in the slabs
 * that the last one began, or their ends stay resident in huge pages. */
#include "check.h"

enum { THREADS = 1500, BLOCKS = 100 };

static void *add_blocks(void *unused)
{
    for (size_t block = 0; block < BLOCKS; block++)
        filled(16 + block * 16 % 1000);
    return unused;
}

int main(void)
{
    for (int thread = 0; thread < THREADS; thread++)
        on_new_thread(add_blocks, NULL);
    const struct mallinfo2 heap = mallinfo2();
    CHECK_AT_MOST(heap.arena, heap.uordblks + heap.uordblks / 16 + 6 * MIB, "the arena");
    CHECK_HEAP();
    return 0;
}
