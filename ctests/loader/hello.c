/* However the allocator is linked, it serves the program and libc alike. */
#include "check.h"

int main(void)
{
    churn();
    char *copy = strdup("from libc");
    CHECK(copy && malloc_usable_size(copy) > strlen(copy), "libc's block is not usable");
    void (*volatile release)(void *) = free;
    void *(*volatile allocate)(size_t) = malloc;
    release(copy);
    release(allocate(100));
    return 0;
}
