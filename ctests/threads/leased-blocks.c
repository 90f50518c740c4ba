/* Large blocks that a thread keeps reusing are counted, cleared and limited as any others, also in a
 * child that is forked while another thread reuses, grows and purges its own. */
#include "check.h"

#include <stdatomic.h>

enum { SIZE = 1 << 20, FORKS = 100 };

static atomic_bool is_over;

static void *reused(void)
{
    for (int round = 0; round < 10; round++)
        free(filled(SIZE));
    return filled(SIZE);
}

static void *work(void *argument)
{
    while (!is_over) {
        free(realloc(reused(), 16 * SIZE));
        malloc_trim(0);
    }
    return argument;
}

static void check_clearing(void)
{
    free(reused());
    void *block = opaque(calloc(1, SIZE));
    CHECK(block && all_bytes(block, SIZE, 0), "calloc returned old contents");
    free(block);
}

int main(void)
{
    struct mallinfo2 before = mallinfo2();
    void *block = reused();
    struct mallinfo2 live = mallinfo2();
    CHECK(live.hblks == before.hblks + 1 && live.hblkhd == before.hblkhd + SIZE, "a live block is not counted");
    free(block);
    free(reused());
    CHECK(mallinfo2().hblkhd == before.hblkhd, "a freed block is counted");

    block = reused();
    tide_set_limit(tide_committed() + SIZE / 2);
    CHECK(!opaque(malloc(SIZE)), "the limit overlooked a live block");
    tide_set_limit(0);
    free(block);

    pthread_t worker = spawn(work, NULL);
    for (int round = 0; round < FORKS; round++) {
        block = reused();
        pid_t child = fork();
        free(block);
        check_clearing();
        if (!child) {
            malloc_trim(0);
            CHECK_HEAP();
            _exit(0);
        }
        reap(child);
    }
    is_over = true;
    join(worker);
    CHECK_HEAP();
    return 0;
}
