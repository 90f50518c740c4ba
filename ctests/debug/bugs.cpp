// One heap bug for each argument. A comment `@NAME` marks a line that the report must name.
#include "check.h"

#include <new>
#include <string>

#define APART __attribute__((noinline))
// Keeps a call from becoming a jump, which would take its caller off the stack.
#define STAY() __asm__ volatile("" ::: "memory")

APART static char *allocate(size_t size)
{
    return static_cast<char *>(opaque(malloc(opaque_size(size)))); // @allocate
}

APART static void release(void *block)
{
    free(opaque(block)); // @release
    STAY();
}

APART static void poke(char *block, long offset)
{
    static_cast<volatile char *>(opaque(block))[offset] = 1; // @poke
}

APART static void peek(char *block, long offset)
{
    (void)static_cast<volatile char *>(opaque(block))[offset]; // @peek
}

template <typename T> static T *hidden(void *pointer) { return static_cast<T *>(opaque(pointer)); }

struct Small {
    long first;
};

struct Large : Small {
    long rest[7];
};

static void *free_on_thread(void *block) { return release(block), nullptr; }

int main(int argc, char **argv)
{
    const std::string bug = argv[1];
    size_t size = argc > 2 ? number_argument(argc, argv, 2) : 32;
    char *block = allocate(size);
    if (bug == "none") {
        poke(block, 0), poke(block, size - 1);
    } else if (bug == "overflow") {
        poke(block, size);
    } else if (bug == "overflow-never-freed") {
        return poke(block, size), 0;
    } else if (bug == "memcpy-overflow") {
        static char source[4096] = "text";
        memcpy(opaque(block), source, opaque_size(size + 24)); // @memcpy
    } else if (bug == "underflow") {
        poke(block, -1);
    } else if (bug == "read-past-end") {
        peek(block, size);
    } else if (bug == "read-after-free") {
        return release(block), peek(block, 3), 0;
    } else if (bug == "write-after-free") {
        return release(block), poke(block, 3), 0;
    } else if (bug == "write-after-free-then-churn") {
        release(block), poke(block, 3);
        for (int round = 0; round < 20; round++)
            churn();
        _exit(0);
    } else if (bug == "write-after-realloc") {
        free(opaque(realloc(opaque(block), 2 * size))); // @realloc
        return poke(block, 3), 0;
    } else if (bug == "double-free") {
        on_new_thread(free_on_thread, block);
        free(opaque(block)); // @again
    } else if (bug == "interior-free") {
        release(block + 4);
    } else if (bug == "stack-free") {
        release(&size);
    } else if (bug == "array-delete") {
        delete hidden<int>(new int[10]); // @array-delete
    } else if (bug == "array-cookie") {
        delete hidden<std::string>(new std::string[3]); // @array-cookie
    } else if (bug == "scalar-delete-array") {
        delete[] hidden<int>(new int); // @scalar-delete-array
    } else if (bug == "malloc-delete") {
        delete hidden<Large>(allocate(sizeof(Large))); // @malloc-delete
    } else if (bug == "new-free") {
        release(new Small); // @new-free
    } else if (bug == "wrong-size") {
        delete hidden<Small>(new Large); // @wrong-size
    } else if (bug == "sampled") {
        // Only an occasional block is guarded, so the bug must be met often, as in a service.
        for (int round = 0; round < 8000000; round++) {
            char *stale = allocate(size);
            release(stale), peek(stale, 3);
        }
    } else if (bug == "many") {
        // No bug, but more live blocks than a process may have mappings.
        for (int round = 0; round < 70000; round++)
            poke(allocate(size), 0);
    } else if (bug == "null") {
        peek(nullptr, 0);
    } else {
        FAIL("no bug is called %s", bug.c_str());
    }
    release(block);
}
