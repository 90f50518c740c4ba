/* A request handler whose memory has a budget, and is freed in one call however the request ends.
 *   cc request-handler.c -ltidemalloc */
#include <stdio.h>
#include <string.h>

#include <tidemalloc_inline.h>

struct parameter {
    const char *text;
    struct parameter *next;
};

static char *copy(tide_arena *arena, const char *text, size_t length)
{
    char *block = tide_arena_allocate(arena, length + 1, 1);
    if (block) {
        memcpy(block, text, length);
        block[length] = '\0';
    }
    return block;
}

/* Returns an HTTP status. No path frees anything. */
static int handle(tide_arena *arena, const char *query)
{
    struct parameter *first = NULL, **last = &first;
    while (*query) {
        size_t length = strcspn(query, "&");
        struct parameter *parameter = tide_arena_allocate(arena, sizeof *parameter, _Alignof(struct parameter));
        const char *text = copy(arena, query, length);
        if (!parameter || !text)
            return 413;
        if (!strchr(text, '='))
            return 400;
        *parameter = (struct parameter){text, NULL};
        *last = parameter;
        last = &parameter->next;
        query += length + (query[length] == '&');
    }
    for (const struct parameter *each = first; each; each = each->next)
        printf("  %s\n", each->text);
    return 200;
}

int main(void)
{
    /* A small request never leaves the buffer; a large one may use the heap, up to the budget. */
    char buffer[1024];
    tide_arena *arena = tide_arena_create(&(tide_options){
        .name = "request", .budget = 16 << 10, .buffer = buffer, .buffer_size = sizeof buffer});
    if (!arena) {
        perror("tide_arena_create");
        return 1;
    }

    static char oversized[20000];
    memset(oversized, '=', sizeof oversized - 1);
    const char *queries[] = {"user=ada&page=2", "user=ada&oops", oversized, "sort=date"};
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        printf("status %d\n", handle(arena, queries[i]));
        tide_arena_reset(arena);
    }
    tide_arena_destroy(arena);
}
