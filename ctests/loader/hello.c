/* However the allocator is linked, it serves the program and libc alike. */
#include "check.h"

int main(void)
{
    churn();
    char *copy = strdup("from libc");
    CHECK(copy && malloc_usable_size(copy) > strlen(copy), "libc's block is not usable");
    free(copy);
    return 0;
}
