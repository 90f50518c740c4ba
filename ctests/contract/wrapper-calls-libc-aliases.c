/* Tracing tools define malloc themselves and pass each call on to `__libc_malloc` and its kin.
 * Those must reach us, and must not call back into the public names. */
#include "check.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

static int calls;

void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return calls++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return calls++, __libc_realloc(block, size); }
void free(void *block) { calls++, __libc_free(block); }

int main(void)
{
    free(malloc(1));
    /* In place of the usual check, which would find the wrapper. */
    void *large = filled(8 * MIB);
    CHECK(tide_committed() >= 8 * MIB, "the aliases do not reach tidemalloc");
    free(large);
    for (size_t size = 8; size < 4 * MIB; size *= 4) {
        calls = 0;
        free(realloc(malloc(size), 3 * size));
        free(realloc(realloc(NULL, size), 0));
        free(calloc(1, size));
        CHECK(calls == 8, "8 calls of %zu bytes became %d", size, calls);
    }
    return 0;
}
