/* At the heap's limit, new retries after a handler that frees memory, and otherwise throws
 * std::bad_alloc and leaves the heap usable. */
#include "check.h"

#include <new>

static Chain reserve;

static void release_reserve()
{
    free_chain(reserve);
    reserve.head = nullptr;
    std::set_new_handler(nullptr);
}

static void exhaust(std::size_t size)
{
    reserve = filled_chain(size, 16 * MIB);
    std::set_new_handler(release_reserve);
    std::size_t after_handler = 0;
    void *head = nullptr;
    try {
        for (std::size_t total = 0; total <= 64 * MIB; total += size) {
            head = new (operator new(size)) void *(head);
            after_handler += reserve.head ? 0 : size;
        }
        FAIL("the limit is not in force");
    } catch (const std::bad_alloc &) {
        CHECK(after_handler >= 8 * MIB, "the handler's memory gave only %zu bytes", after_handler);
    }
    while (void *block = head) {
        head = *static_cast<void **>(block);
        operator delete(block);
    }
    CHECK_HEAP();
}

int main()
{
    tide_set_limit(48 * MIB);
    exhaust(64);
    exhaust(10000);
    exhaust(MIB);
}
