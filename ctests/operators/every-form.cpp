/* Every operator new gives a distinct, aligned block of our heap, which every matching operator
 * delete frees. */
#include "check.h"

#include <new>

static void *use(void *block, std::size_t size, std::size_t alignment)
{
    CHECK(block && uintptr_t(block) % alignment == 0, "%zu aligned to %zu gave %p", size, alignment, block);
    CHECK(malloc_usable_size(block) >= size, "a block of %zu is too small", size);
    return memset(block, FILL, size);
}

static void pair_up(std::size_t size, std::size_t alignment)
{
    using std::nothrow;
    std::align_val_t wide{alignment};
    operator delete(use(operator new(size), size, 16));
    operator delete(use(operator new(size), size, 16), size);
    operator delete(use(operator new(size, nothrow), size, 16), nothrow);
    operator delete[](use(operator new[](size), size, 16));
    operator delete[](use(operator new[](size), size, 16), size);
    operator delete[](use(operator new[](size, nothrow), size, 16), nothrow);
    operator delete(use(operator new(size, wide), size, alignment), wide);
    operator delete(use(operator new(size, wide), size, alignment), size, wide);
    operator delete(use(operator new(size, wide, nothrow), size, alignment), wide, nothrow);
    operator delete[](use(operator new[](size, wide), size, alignment), wide);
    operator delete[](use(operator new[](size, wide), size, alignment), size, wide);
    operator delete[](use(operator new[](size, wide, nothrow), size, alignment), wide, nothrow);
}

int main()
{
    static const std::size_t sizes[] = {0, 1, 100, 1024, 1025, 131071, 131072};
    for (std::size_t size : sizes)
        for (std::size_t alignment = 1; alignment <= MIB; alignment *= 4)
            pair_up(size, alignment);

    std::size_t before = tide_committed();
    for (int i = 0; i < 32; i++)
        pair_up(MIB, 64);
    CHECK_AT_MOST(tide_committed() - before, 8 * MIB, "left by deleted blocks");

    CHECK(operator new(0) != operator new(0), "two empty blocks share an address");
    operator delete(nullptr);
    operator delete[](nullptr, 8);
    operator delete(nullptr, std::align_val_t{64});
    CHECK_HEAP();
}
