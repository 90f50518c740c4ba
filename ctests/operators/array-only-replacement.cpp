/* A program that replaces only the array operators gets the sized and nothrow array forms too,
 * and none of the others. */
#include "check.h"

#include <new>

// Leaving the sized forms alone is the point.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
#endif

static int calls;

void *operator new[](std::size_t size) { return ++calls, filled(size); }
void operator delete[](void *block) noexcept { ++calls, free(block); }

int main()
{
    operator delete(operator new(64), 64);
    CHECK(calls == 0, "a single-object form reached the array operators");
    operator delete[](operator new[](64), 64);
    operator delete[](operator new[](64, std::nothrow), std::nothrow);
    CHECK(calls == 4, "the program's operators saw %d of 4 calls", calls);
}
