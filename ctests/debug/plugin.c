// Built twice, with the same code under different names, so that both load at one address.
#include "check.h"

__attribute__((noinline)) static void NAME(void) { opaque(malloc(SIZE)); }

void run(void)
{
    NAME();
    opaque(NULL);
}
