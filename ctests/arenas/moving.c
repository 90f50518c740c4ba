/* tide_should_move and tide_move on a heap with scattered survivors: ALIGNMENT. */
#include "check.h"

enum { BLOCKS = 400000, KEPT = 10 };

static size_t size_of(size_t index) { return 64 * (1 + index % 4); }

int main(int argc, char **argv)
{
    size_t alignment = number_argument(argc, argv, 1), live = 0, moved = 0;
    void **blocks = pointer_table(BLOCKS);
    long baseline = resident_bytes();
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = memset(aligned_alloc(alignment, size_of(i)), (int)(i % 251), size_of(i));
    for (size_t i = 0; i < BLOCKS; i++)
        moved += tide_should_move(blocks[i]);
    CHECK(moved < BLOCKS / 1000, "%zu blocks of a dense heap should move", moved);

    uint64_t seed = 1;
    for (size_t i = 0; i < BLOCKS; i++) {
        if (next_random(&seed) % KEPT == 0) {
            live += size_of(i);
        } else {
            free(blocks[i]);
            blocks[i] = NULL;
        }
    }
    malloc_trim(0);
    CHECK(resident_bytes() - baseline > 5 * (long)live, "the survivors are not scattered");

    /* The first pass does the work, and the second shows that advice does not go round in circles. */
    for (int pass = 0; pass < 2; pass++) {
        moved = 0;
        for (size_t i = 0; i < BLOCKS; i++) {
            void *old = blocks[i];
            bool advised = tide_should_move(old);
            blocks[i] = tide_move(old);
            CHECK(advised == (blocks[i] != old), "the advice and the move disagree");
            CHECK((uintptr_t)blocks[i] % alignment == 0, "a move lost the alignment");
            CHECK(!old || all_bytes(blocks[i], size_of(i), (int)(i % 251)), "a move lost the contents");
            moved += advised;
        }
    }
    CHECK(moved < BLOCKS / KEPT / 100, "%zu blocks moved again", moved);
    malloc_trim(0);
    CHECK_AT_MOST(resident_bytes() - baseline, live * 3 / 2, "resident after moving");

    for (size_t size = 2 * KIB; size <= MIB; size *= 8) {
        void *block = filled(size);
        CHECK(!tide_should_move(block) && tide_move(block) == block, "a block outside slabs moved");
        free(block);
    }
    CHECK_HEAP();
}
