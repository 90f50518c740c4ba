/* Arenas, double frames and double stacks against the shadow model. KIND comes from the compiler. */
#include "model.h"

enum kind { ARENA, DOUBLE_FRAME, DOUBLE_STACK };
enum { MOST_MARKS = 32 };

struct side {
    tide_arena *arena;
    struct model model;
    /* Clean-ups are numbered from the bottom, and must run from the top. */
    size_t cleanups;
    struct {
        tide_mark mark;
        size_t blocks, cleanups;
    } marks[MOST_MARKS];
    size_t mark_count;
};

static struct side sides[2];

static void clean_up(void *argument)
{
    uintptr_t number = (uintptr_t)argument;
    CHECK(number / 2 == --sides[number % 2].cleanups, "a clean-up ran out of order");
}

static void before_reset(struct side *side)
{
    take_down_to(&side->model, 0);
    side->mark_count = 0;
}

static void rewind_somewhere(struct side *side)
{
    /* The mark itself stays good, and may be used again. */
    side->mark_count -= below(4) ? 0 : below(side->mark_count);
    __auto_type saved = side->marks[side->mark_count - 1];
    take_down_to(&side->model, saved.blocks);
    tide_arena_rewind(side->arena, saved.mark);
    CHECK(side->cleanups == saved.cleanups, "clean-ups are out of step");
    side->mark_count -= below(2);
}

static void step(struct side *side)
{
    size_t choice = below(1000);
    if (choice < 1 || side->model.count == MOST_BLOCKS) {
        before_reset(side);
        tide_arena_reset(side->arena);
        CHECK(side->cleanups == 0, "a reset left clean-ups");
    } else if (choice < 30 && side->mark_count) {
        rewind_somewhere(side);
    } else if (choice < 60 && side->mark_count < MOST_MARKS) {
        side->marks[side->mark_count].mark = tide_arena_mark(side->arena);
        side->marks[side->mark_count].blocks = side->model.count;
        side->marks[side->mark_count++].cleanups = side->cleanups;
    } else if (choice < 120) {
        uintptr_t number = side->cleanups * 2 + (uintptr_t)(side - sides);
        side->cleanups += tide_arena_on_rewind(side->arena, clean_up, (void *)number);
    } else {
        size_t size = random_size(), alignment = random_alignment();
        add(&side->model, tide_arena_allocate(side->arena, size, alignment), size, alignment);
    }
}

int main(int argc, char **argv)
{
    start_model(argc, argv);
    void *whole = KIND == ARENA          ? (void *)tide_arena_create(&options)
                  : KIND == DOUBLE_FRAME ? (void *)tide_double_frame_create(&options)
                                         : (void *)tide_double_stack_create(&options);
    CHECK(whole, "cannot create: %s", strerror(errno));
    sides[0].arena = whole;
    if (KIND == DOUBLE_FRAME) {
        sides[0].arena = tide_double_frame_current(whole);
        sides[1].arena = tide_double_frame_previous(whole);
    } else if (KIND == DOUBLE_STACK) {
        sides[0].arena = tide_double_stack_low(whole);
        sides[1].arena = tide_double_stack_high(whole);
    }

    size_t current = 0;
    for (size_t i = 0; i < STEPS; i++) {
        if (KIND == DOUBLE_STACK) {
            current = below(2);
        } else if (KIND == DOUBLE_FRAME && below(300) == 0) {
            before_reset(&sides[current ^= 1]);
            CHECK(tide_double_frame_swap(whole) == sides[current].arena, "the frames did not swap");
            CHECK(sides[current].cleanups == 0, "a swap left clean-ups");
        }
        step(&sides[current]);
        check_usage(whole, sides[0].model.bytes + sides[1].model.bytes);
    }

    before_reset(&sides[0]);
    before_reset(&sides[1]);
    if (KIND == ARENA)
        tide_arena_destroy(whole);
    else if (KIND == DOUBLE_FRAME)
        tide_double_frame_destroy(whole);
    else
        tide_double_stack_destroy(whole);
    CHECK(sides[0].cleanups + sides[1].cleanups == 0, "destruction left clean-ups");
    return finish_model();
}
