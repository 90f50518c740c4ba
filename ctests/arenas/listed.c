/* Makes allocators for the statistics to show, while other threads keep creating and destroying
 * theirs. With `own` it prints its own statistics, and otherwise it waits to be read. */
#include "family.h"

static void *come_and_go(void *argument)
{
    for (uint64_t seed = (uintptr_t)argument;;) {
        struct member member = create(next_random(&seed) % KINDS, &(tide_options){.name = "brief", .budget = 4096});
        allocate(&member, SIZE, ALIGNMENT);
        destroy(&member);
        free(filled(next_random(&seed) % 600));
    }
    return NULL;
}

static void *use_pool(void *pool) { return tide_pool_allocate(pool); }

int main(int argc, char **argv)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct member member = create(kind, &(tide_options){.name = kind_names[kind], .budget = MIB});
        for (int i = 0; i < 100; i++)
            allocate(&member, SIZE, ALIGNMENT);
    }
    for (int i = 0; i < 3; i++)
        on_new_thread(use_pool, tide_pool_create_shared(&(tide_options){.name = "a \"b\" \\\n"}, 64, 8));
    tide_arena_destroy(tide_arena_create(&(tide_options){.name = "destroyed"}));
    for (uintptr_t i = 0; i < 2; i++)
        spawn(come_and_go, (void *)i);

    static char text[16384];
    if (argument_is(argc, argv, 1, "own")) {
        for (int i = 0; i < 20; i++)
            CHECK(tide_format_stats(text, sizeof text, "json") > 0 && fputs(text, stdout) >= 0, "no statistics");
        return 0;
    }
    say(1, "ready");
    return getchar();
}
