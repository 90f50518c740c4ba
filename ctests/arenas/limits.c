/* Requests that cannot be met fail cleanly, and memory is neither wasted nor kept for ever. */
#include "family.h"

#define CHECK_REFUSED(call, error) (errno = 0, CHECK(!(call) && errno == (error), "%s: errno %d", #call, errno))

static size_t fill(struct member *member)
{
    size_t count = 0;
    while (allocate(member, SIZE, ALIGNMENT))
        count++;
    CHECK(errno == ENOMEM, "errno %d", errno);
    return count;
}

static void impossible_requests(enum kind kind)
{
    struct member member = create(kind, &(tide_options){.budget = kind == ARENA || kind == CLASS ? 0 : MIB});
    for (int round = 0; round < 2; round++) {
        const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 7, SIZE_MAX - 4096, PTRDIFF_MAX, PTRDIFF_MAX - 15, (size_t)1 << 60};
        for (size_t i = 0; i < COUNT(sizes); i++)
            for (size_t alignment = 1; alignment; alignment <<= 1)
                CHECK_REFUSED(allocate(&member, sizes[i], alignment), ENOMEM);
        const size_t alignments[] = {0, 3, 12, 24, 4097, SIZE_MAX};
        for (size_t i = 0; i < COUNT(alignments); i++)
            CHECK_REFUSED(allocate(&member, 16, alignments[i]), EINVAL);
        CHECK_REFUSED(allocate(&member, 8, (size_t)1 << 62), ENOMEM);
        CHECK_REFUSED(allocate(&member, 8, (size_t)1 << 63), ENOMEM);
        void *first = allocate(&member, 0, 1), *second = allocate(&member, 0, 1);
        CHECK(first && second && first != second, "empty blocks are not distinct");
        CHECK(allocate(&member, 16, 16), "it is no longer usable");
    }
    destroy(&member);
}

static void bad_options(enum kind kind)
{
    char buffer[64];
    CHECK_REFUSED(create(kind, &(tide_options){.buffer = buffer}).whole, EINVAL);
    CHECK_REFUSED(create(kind, &(tide_options){.buffer_size = 64}).whole, EINVAL);
    CHECK_REFUSED(create(kind, &(tide_options){.buffer = buffer, .buffer_size = SIZE_MAX}).whole, EINVAL);
    struct member member = create(kind, NULL);
    bool needs_size = kind == LOW || kind == HIGH || kind >= BUDDY;
    CHECK(needs_size ? !member.whole && errno == EINVAL : !!member.whole, "default options");
    destroy(&member);
    if (needs_size)
        CHECK_REFUSED(create(kind, &(tide_options){.budget = (size_t)1 << 60}).whole,
                      kind == COMPACTING ? EINVAL : ENOMEM);
}

/* The budget is nearly all usable, again after a reset, and tiny buffers are not overrun. */
static void exhaustion(enum kind kind)
{
    struct member member = create(kind, &(tide_options){.budget = 96 * KIB});
    size_t most = 96 * KIB / (kind == FRAME ? 2 : 1) / (kind == BUDDY ? 32 : SIZE);
    for (int round = 0; round < 40; round++) {
        size_t count = fill(&member);
        CHECK(count <= most && count + 8 >= most, "%zu blocks of %zu", count, most);
        reset(&member);
    }
    destroy(&member);

    for (size_t size = 1; size < 100; size++) {
        _Alignas(16) unsigned char buffer[128] = {0};
        member = create(kind, &(tide_options){.buffer = buffer + 3, .buffer_size = size});
        for (unsigned char *block; member.whole && (block = allocate(&member, SIZE, ALIGNMENT));) {
            CHECK(block >= buffer + 3 && block + SIZE <= buffer + 3 + size, "outside the buffer");
            memset(block, FILL, SIZE);
        }
        destroy(&member);
        CHECK(all_bytes(buffer, 3, 0) && all_bytes(buffer + 3 + size, 125 - size, 0), "overrun");
    }
}

/* Steady rounds keep their memory, a spike's goes back, and destruction leaves nothing. */
static void spike(enum kind kind)
{
    size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
    struct member member = create(kind, NULL);
    for (int i = 0; i < 200000; i++)
        CHECK(allocate(&member, SIZE, ALIGNMENT), "no block");
    size_t peak = tide_usage_of(member.whole).held;
    reset(&member);
    CHECK(tide_usage_of(member.whole).held == peak, "a reset did not keep the memory");
    for (int round = 0; round < 32; round++) {
        CHECK(allocate(&member, SIZE, ALIGNMENT), "no block");
        reset(&member);
    }
    CHECK_AT_MOST(tide_usage_of(member.whole).held, 16 * KIB, "held after a spike");
    destroy(&member);
    CHECK_AT_MOST(mallinfo2().uordblks + mallinfo2().hblkhd - before, 8 * KIB, "left after destruction");
}

static void an_empty_arena_gives_its_whole_budget(void)
{
    tide_arena *arena = tide_arena_create(&(tide_options){.budget = 64 * KIB});
    tide_mark start = tide_arena_mark(arena);
    CHECK(tide_arena_allocate(arena, 8, 8) && tide_arena_allocate(arena, 9000, 8), "no block");
    tide_arena_rewind(arena, start);
    CHECK(tide_arena_allocate(arena, 64 * KIB, 8), "the budget is fragmented");
    tide_arena_destroy(arena);
}

static void the_ends_of_a_stack_meet_exactly(void)
{
    tide_double_stack *stack = tide_double_stack_create(&(tide_options){.budget = 100});
    tide_arena *low = tide_double_stack_low(stack), *high = tide_double_stack_high(stack);
    char *bottom = tide_arena_allocate(low, 30, 1);
    CHECK_REFUSED(tide_arena_allocate(high, 71, 1), ENOMEM);
    CHECK(tide_arena_allocate(high, 70, 1) == bottom + 30, "the ends do not meet");
    CHECK_REFUSED(tide_arena_allocate(low, 1, 1), ENOMEM);
    tide_arena_reset(high);
    CHECK(tide_arena_allocate(low, 70, 1) == bottom + 30, "one end did not get the other's room");
    tide_double_stack_destroy(stack);
}

static void a_class_borrows_from_larger_ones(void)
{
    tide_class_pool *pool = tide_class_pool_create(&(tide_options){.budget = 4096});
    void *blocks[32];
    for (size_t i = 0; i < COUNT(blocks); i++)
        CHECK((blocks[i] = tide_class_pool_allocate(pool, 128, 8)), "no block");
    CHECK_REFUSED(tide_class_pool_allocate(pool, 8, 8), ENOMEM);
    for (size_t i = 0; i < COUNT(blocks); i++)
        tide_class_pool_free(pool, blocks[i], 128, 8);
    for (size_t i = 0; i < 4096 / 32; i++) {
        CHECK(tide_class_pool_allocate(pool, 8, 8), "borrowing stopped at %zu", i);
        CHECK(tide_class_pool_allocate(pool, 24, 8), "borrowing stopped at %zu", i);
    }
    CHECK(tide_usage_of(pool).used == 4096, "scraps were lost");
    tide_class_pool_destroy(pool);
}

/* The table of handles counts too. */
static void compaction_gives_pages_back(void)
{
    enum { BLOCKS = 40000, BLOCK = 1000 };
    static tide_handle handles[BLOCKS];
    memset(handles, 0, sizeof handles);
    malloc_trim(0);
    long baseline = resident_bytes();
    struct member member = create(COMPACTING, &(tide_options){.budget = 256 * MIB});
    for (size_t i = 0; i < BLOCKS; i++) {
        memset(allocate(&member, BLOCK, ALIGNMENT), FILL, BLOCK);
        tide_compacting_unpin(member.whole, handles[i] = member.handle);
    }
    for (size_t i = 0; i < BLOCKS; i += 2)
        tide_compacting_free(member.whole, handles[i]);
    while (tide_compacting_step(member.whole, 100000)) {}
    malloc_trim(0);
    CHECK_AT_MOST(resident_bytes() - baseline, BLOCKS / 2 * BLOCK * 11 / 10, "resident when compacted");
    destroy(&member);
}

int main(int argc, char **argv)
{
    if (argument_is(argc, argv, 1, "resident")) {
        compaction_gives_pages_back();
        return 0;
    }
    for (enum kind kind = 0; kind < KINDS; kind++) {
        say(1, "%s", kind_names[kind]);
        if (kind != POOL && kind != SHARED)
            impossible_requests(kind);
        bad_options(kind);
        exhaustion(kind);
        if (kind <= FRAME || (kind >= POOL && kind <= CLASS))
            spike(kind);
    }
    CHECK_REFUSED(tide_pool_create(NULL, 8, 3), EINVAL);
    CHECK_REFUSED(tide_pool_create(NULL, SIZE_MAX - 3, 8), ENOMEM);
    tide_pool *vast = tide_pool_create(NULL, (size_t)1 << 60, 8);
    CHECK_REFUSED(tide_pool_allocate(vast), ENOMEM);
    tide_pool_destroy(vast);
    an_empty_arena_gives_its_whole_budget();
    the_ends_of_a_stack_meet_exactly();
    a_class_borrows_from_larger_ones();
    CHECK_HEAP();
}
