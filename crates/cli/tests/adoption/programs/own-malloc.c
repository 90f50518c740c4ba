// The least that replaces malloc: it never reuses memory.

#include <stddef.h>
#include <string.h>

static _Alignas(16) char heap[1 << 24];
static size_t used;

void *malloc(size_t size) {
    if (size > sizeof heap / 2 - used) return NULL;
    void *block = heap + used;
    used += (size + 15) & ~(size_t)15;
    return block;
}

void free(void *block) { (void)block; }

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    return block && old ? memmove(block, old, size) : block;
}
