// Wanders up and down a call tree of three kinds of frame, and prints the path of each allocation.
#include "check.h"

#define APART __attribute__((noinline))

enum { DEEPEST = 1400, SHOWN = 500, STEPS = 12000 };

static char path[DEEPEST + 1];
static size_t depth, steps;
static uint64_t seed = 1;

static void small_frame(void), large_frame(void), sized_frame(void);

// Shallow at first, so that stacks repeat; then to beyond twice what is recorded, and back.
static bool descends(void)
{
    const size_t target = steps < STEPS / 2 ? 3 : steps / 3000 % 2 ? 0 : DEEPEST;
    return depth < DEEPEST && next_random(&seed) % 8 < (depth < target ? 7u : 2u);
}

__attribute__((always_inline)) static inline void descend(void)
{
    static void (*const kinds[])(void) = {small_frame, large_frame, sized_frame};
    const size_t kind = next_random(&seed) % COUNT(kinds);
    path[depth++] = "abc"[kind];
    kinds[kind]();
    depth--;
}

#define WANDER() \
    for (; steps++ < STEPS; descend()) { \
        if (next_random(&seed) % 4 == 0) { \
            const size_t shown = depth < SHOWN ? depth : SHOWN; \
            free(opaque(malloc(1))); \
            printf("%.*s\n", (int)shown, path + depth - shown); \
        } \
        if (!descends()) \
            break; \
    }

APART static void small_frame(void) { WANDER(); }

APART static void large_frame(void)
{
    char buffer[200];
    opaque(buffer);
    WANDER();
}

// Its caller is found through the frame pointer. It is sometimes as large as the one above.
APART static void sized_frame(void)
{
    char buffer[opaque_size(16 + next_random(&seed) % 2 * 176)];
    opaque(buffer);
    WANDER();
}

int main(void)
{
    static char output[BUFSIZ];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    while (steps < STEPS)
        descend();
}
