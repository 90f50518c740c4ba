/* arenas PATTERN CALLS: arenas and pools from C. */
#include "arena-patterns.h"

#include <obstack.h>
#include <tidemalloc_inline.h>

static tide_arena *arena;
static tide_pool *pool;
static tide_class_pool *classes;
static struct obstack stack;
static void *stack_bottom;

static inline void *from_arena(size_t size) { return tide_arena_allocate(arena, size, 8); }
static void reset_arena(void) { tide_arena_reset(arena); }
static inline void *from_obstack(size_t size) { return obstack_alloc(&stack, (int)size); }
static void reset_obstack(void) { obstack_free(&stack, stack_bottom); }
static inline void *from_pool(size_t) { return tide_pool_allocate(pool); }
static inline void to_pool(void *block, size_t) { tide_pool_free(pool, block); }
static inline void *from_classes(size_t size) { return tide_class_pool_allocate(classes, size, 8); }
static inline void to_classes(void *block, size_t size) { tide_class_pool_free(classes, block, size, 8); }

/* Not `main`, which the compiler takes to run once and so optimises for size. */
__attribute__((noinline, hot)) static uint64_t run(const char *pattern, size_t calls) {
    if (!strcmp(pattern, "frames")) return frames(calls, from_arena, reset_arena);
    if (!strcmp(pattern, "frames-obstack")) return frames(calls, from_obstack, reset_obstack);
    if (!strcmp(pattern, "batches")) return batches(calls, from_pool, to_pool);
    if (!strcmp(pattern, "churn")) return replace(calls, POOL_BLOCK, POOL_BLOCK, from_pool, to_pool);
    CHECK(!strcmp(pattern, "classes"));
    return replace(calls, 16, 128, from_classes, to_classes);
}

int main(int, char **argv) {
    size_t calls = number_argument(argv, 2);
    arena = tide_arena_create(NULL);
    pool = tide_pool_create(NULL, POOL_BLOCK, 8);
    classes = tide_class_pool_create(NULL);
    /* A chunk that holds a whole frame is its best case. */
    obstack_specify_allocation(&stack, MIB, 8, malloc, free);
    stack_bottom = obstack_alloc(&stack, 0);
    print_result(run(argv[1], calls));
}
