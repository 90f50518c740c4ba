/* A program may replace only the basic operator new and operator delete. The array,
 * sized and nothrow forms must then forward to the program's versions, as the
 * standard's defaults do, or its blocks end up in the wrong allocator. */
#include "check.h"

#include <new>

// Leaving the sized forms alone is the point.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
#endif

static int news, deletes;

// The blocks come straight from malloc, so a bypass is counted and does no harm.
void *operator new(std::size_t size)
{
    ++news;
    if (void *p = std::malloc(size))
        return p;
    throw std::bad_alloc{};
}

void *operator new(std::size_t size, std::align_val_t alignment)
{
    ++news;
    if (void *p = std::aligned_alloc(std::size_t(alignment), size))
        return p;
    throw std::bad_alloc{};
}

void operator delete(void *p) noexcept
{
    ++deletes;
    std::free(p);
}

void operator delete(void *p, std::align_val_t) noexcept
{
    ++deletes;
    std::free(p);
}

#define FORWARDS(...) \
    do { \
        news = deletes = 0; \
        __VA_ARGS__; \
        CHECK(news == 1 && deletes == 1, "the program's operators were bypassed by %s", #__VA_ARGS__); \
    } while (0)

int main()
{
    constexpr std::align_val_t wide{64};
    FORWARDS(operator delete(operator new(64), 64));
    FORWARDS(operator delete[](operator new[](64)));
    FORWARDS(operator delete[](operator new[](64), 64));
    FORWARDS(operator delete(operator new(64, std::nothrow), std::nothrow));
    FORWARDS(operator delete[](operator new[](64, std::nothrow), std::nothrow));
    FORWARDS(operator delete(operator new(64, wide), 64, wide));
    FORWARDS(operator delete[](operator new[](64, wide), wide));
    FORWARDS(operator delete[](operator new[](64, wide), 64, wide));
    FORWARDS(operator delete(operator new(64, wide, std::nothrow), wide, std::nothrow));
    FORWARDS(operator delete[](operator new[](64, wide, std::nothrow), wide, std::nothrow));
    return 0;
}
