// Correct use of every allocation function, from threads and across fork. Every mode must keep
// the allocator's promises, and find neither an error nor a leak.
#include "check.h"

#include <atomic>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <vector>

#ifdef OWN_NEW
// Only this form is replaced, so its blocks come from malloc and go to our delete.
void *operator new(size_t size)
{
    void *block = malloc(size);
    return block ? block : throw std::bad_alloc();
}
#endif

struct alignas(128) Aligned {
    std::string text;
};

static void use_every_function()
{
    for (size_t size : {0, 1, 24, 1000, 1024, 1025, 4096, 70000, 300000}) {
        void *zeroed = calloc(size, 1);
        CHECK(zeroed && all_bytes(zeroed, size, 0), "calloc(%zu) is not zero", size);
        CHECK((uintptr_t)zeroed % 16 == 0, "calloc(%zu) is misaligned", size);
        CHECK(malloc_usable_size(zeroed) >= size, "the usable size is below %zu", size);
        memset(zeroed, FILL, malloc_usable_size(zeroed));
        void *grown = realloc(zeroed, 2 * size + 8);
        CHECK(grown && all_bytes(grown, size, FILL), "growing %zu bytes lost some", size);
        void *shrunk = realloc(grown, size / 3 + 1);
        CHECK(shrunk && all_bytes(shrunk, size / 3, FILL), "shrinking %zu bytes lost some", size);
        CHECK(!realloc(opaque(shrunk), opaque_size(SIZE_MAX - 8)) && errno == ENOMEM, "a huge realloc");
        errno = EDOM;
        free_sized(shrunk, size / 3 + 1);
        CHECK(errno == EDOM, "free changed errno");
        for (size_t alignment : {8, 64, 4096, 65536}) {
            void *aligned = aligned_alloc(alignment, size);
            CHECK(aligned && (uintptr_t)aligned % alignment == 0, "not aligned to %zu", alignment);
            aligned = realloc(memset(aligned, FILL, size), size + 40);
            CHECK(aligned && all_bytes(aligned, size, FILL), "an aligned block lost bytes");
            free(aligned);
        }
    }
    CHECK(!malloc(opaque_size(SIZE_MAX - 8)) && errno == ENOMEM, "a huge malloc");
    CHECK(!new (std::nothrow) char[opaque_size(SIZE_MAX / 4)], "a huge new");
    CHECK(!realloc(filled(10), 0), "realloc to 0 gave a block");
    free(memset(pvalloc(1), FILL, page_size()));
    delete[] new std::string[3];
    delete new Aligned;
    delete[] new Aligned[2];
    delete new (std::nothrow) int;
}

static std::atomic<bool> stop;
static std::atomic<std::string *> mailbox;

static void *work(void *)
{
    std::map<int, std::string> table;
    for (int round = 0; round < 3000 || !stop; round++) {
        table[round % 100] = std::string(20 + round % 200, 'x');
        delete mailbox.exchange(new std::string(40, 'y'));
    }
    return nullptr;
}

int main()
{
    use_every_function();
    pthread_t workers[] = {spawn(work, nullptr), spawn(work, nullptr), spawn(work, nullptr)};
    for (int round = 0; round < 10; round++) {
        pid_t child = fork();
        if (child == 0) {
            use_every_function();
            _exit(0);
        }
        reap(child);
    }
    stop = true;
    for (pthread_t worker : workers)
        join(worker);
    CHECK_HEAP();
}
