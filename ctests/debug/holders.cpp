// A heap whose profile is known. `@NAME` marks a line that the report must name.
#include "check.h"

#include <string>
#include <vector>

#define APART __attribute__((noinline))

static std::vector<void *> kept, passing;
static std::vector<std::vector<char>> rows;

// 32 MiB in small blocks, held to the end.
APART static void fill_cache()
{
    for (size_t i = 0; i < 32 * MIB / 256; i++)
        kept.push_back(malloc(256)); // @cache
}

// 16 MiB, from deep inside the standard library.
APART static void load_rows()
{
    for (int i = 0; i < 2048; i++)
        rows.emplace_back(8 * KIB); // @rows
}

// 64 MiB that exist only at the peak.
APART static void spike()
{
    for (int i = 0; i < 64; i++)
        passing.push_back(malloc(MIB)); // @spike
    for (void *block : passing)
        free(block);
}

// Two sites that take turns at one address, 256 MiB each, and a third of another size with 128 MiB.
APART static void first_of_pair() { free(opaque(malloc(128))), opaque(nullptr); }
APART static void second_of_pair() { free(opaque(calloc(2, 64))), opaque(nullptr); }
APART static void third_by_new() { delete[] static_cast<char *>(opaque(new char[64])), opaque(nullptr); }

// 128 MiB through realloc.
APART static void regrow()
{
    void *block = nullptr;
    for (size_t i = 0; i < 128 * MIB / 2048; i++)
        block = opaque(realloc(block, i % 2 ? 512 : 3584));
    free(block);
}

// 32 MiB that outlive the short-lived blocks of the same size between them.
APART static void build_and_drop()
{
    static void *blocks[32 * MIB / 128];
    for (void *&block : blocks)
        block = malloc(128), free(opaque(malloc(128)));
    for (void *block : blocks)
        free(block);
}

static void *take_turns(void *rounds)
{
    for (size_t i = 0; i < (size_t)rounds; i++)
        first_of_pair(), second_of_pair(), third_by_new();
    return nullptr;
}

int main(int argc, char **argv)
{
    const std::string ending = argv[1];
    if (ending == "switched") {
        load_rows();
        CHECK(tide_profile_save(argv[2]) == ENODATA, "saved a profile that was never started");
        CHECK(tide_profile_start(16 * KIB), "profiling did not start");
        fill_cache();
        tide_profile_stop();
        spike();
        CHECK(tide_profile_save(argv[2]) == 0, "cannot save the profile");
        CHECK(tide_profile_save(argv[2]) == EEXIST, "a file was replaced");
        for (void *block : kept)
            free(block);
        return CHECK_HEAP(), 0;
    }
    fill_cache(), load_rows(), spike();
    if (ending == "churn") {
        take_turns((void *)MIB), on_new_thread(take_turns, (void *)MIB), regrow();
    } else if (ending == "long-churn") {
        take_turns((void *)(32 * MIB));
        for (int round = 0; round < 64; round++)
            build_and_drop();
    } else if (ending == "killed") {
        raise(SIGKILL);
    } else if (ending == "wait") {
        say(1, "ready");
        getchar();
    } else if (ending == "limit") {
        tide_set_limit(200 * MIB);
        while (opaque(malloc(MIB))) // @hog
            ;
    }
    (void)argc;
}
