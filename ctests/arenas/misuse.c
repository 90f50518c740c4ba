/* Makes one mistake in one allocator: KIND MISTAKE. */
#include "family.h"

#define MISTAKE(name) argument_is(argc, argv, 2, name)

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: misuse KIND MISTAKE");
    const tide_options options = {.name = "victim", .budget = MIB};
    struct member member = create(kind_named(argv[1]), &options), other = create(member.kind, &options);
    tide_mark start = member.arena ? tide_arena_mark(member.arena) : (tide_mark){0};
    char *neighbour = allocate(&member, SIZE, ALIGNMENT);
    char *block = opaque(allocate(&member, SIZE, ALIGNMENT));
    void *foreign = allocate(&other, SIZE, ALIGNMENT);

    if (MISTAKE("overflow")) {
        block[SIZE] = 1;
    } else if (MISTAKE("underflow")) {
        block[-1] = 1;
    } else if (MISTAKE("write-after-reset")) {
        reset(&member);
        allocate(&member, SIZE, ALIGNMENT);
        allocate(&member, SIZE, ALIGNMENT); /* Normally the same block again. */
        block[8] = 1;
    } else if (MISTAKE("write-after-rewind") || MISTAKE("read-after-rewind")) {
        tide_arena_rewind(member.arena, start);
        if (MISTAKE("write-after-rewind"))
            block[8] = 1;
        else
            say(1, "%d", block[8]);
    } else if (MISTAKE("write-after-swaps")) {
        tide_double_frame_swap(member.whole);
        tide_double_frame_swap(member.whole);
        block[8] = 1;
    } else if (MISTAKE("write-after-free")) {
        release(&member, block);
        block[8] = 1;
    } else if (MISTAKE("write-after-unpin")) {
        tide_compacting_unpin(member.whole, member.handle);
        block[8] = 1;
    } else if (MISTAKE("double-free") || MISTAKE("late-double-free")) {
        release(&member, block);
        if (MISTAKE("late-double-free"))
            release(&member, neighbour);
        release(&member, block);
    } else if (MISTAKE("free-after-reset")) {
        reset(&member);
        release(&member, block);
    } else if (MISTAKE("free-foreign")) {
        release(&member, foreign);
    } else if (MISTAKE("free-malloc")) {
        release(&member, malloc(SIZE));
    } else if (MISTAKE("free-wild")) {
        release(&member, (void *)4096);
    } else if (MISTAKE("free-middle")) {
        release(&member, block + 4);
    } else if (MISTAKE("free-wrong-size")) {
        tide_class_pool_free(member.whole, allocate(&member, 500, 8), 400, 8);
    } else if (MISTAKE("stale-mark")) {
        /* The arena grows past the mark again, so its position alone looks fine. */
        tide_mark inner = tide_arena_mark(member.arena);
        tide_arena_rewind(member.arena, start);
        allocate(&member, 500, 8);
        tide_arena_rewind(member.arena, tide_arena_mark(member.arena));
        tide_arena_rewind(member.arena, inner);
    } else if (MISTAKE("mark-before-reset")) {
        reset(&member);
        tide_arena_rewind(member.arena, start);
    } else if (MISTAKE("foreign-mark")) {
        tide_arena_rewind(other.arena, start);
    } else if (MISTAKE("destroy-part")) {
        tide_arena_destroy(member.arena);
    } else if (MISTAKE("free-pinned")) {
        tide_compacting_free(member.whole, member.handle);
    } else if (MISTAKE("foreign-handle")) {
        tide_compacting_unpin(member.whole, other.handle);
    } else if (MISTAKE("unpin-twice") || MISTAKE("free-stale")) {
        tide_compacting_unpin(member.whole, member.handle);
        if (MISTAKE("unpin-twice"))
            tide_compacting_unpin(member.whole, member.handle);
        tide_compacting_free(member.whole, member.handle);
        tide_compacting_free(member.whole, member.handle);
    } else {
        CHECK(MISTAKE("none"), "unknown mistake");
    }
    destroy(&member);
    destroy(&other);
}
