// A process whose memory is known. With "wait" it stays for a reader; otherwise it checks the C API.
#include "check.h"

#include <sys/prctl.h>

enum { BLOCK = 256, BLOCKS = 64 * MIB / BLOCK };

static char zeroed[8 * MIB];
static int initialised = 1;

static void *use_stack(void *done)
{
    memset(opaque(__builtin_alloca(4 * MIB)), 1, 4 * MIB);
    *(volatile bool *)done = true;
    sleep_forever();
}

// 16 MiB live among 48 MiB of holes, 8 MiB live of 40 MiB that were asked for, and the rest.
static void lay_out(void)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0, "huge pages would back untouched blocks");
    void **blocks = pointer_table(BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = filled(BLOCK);
    for (size_t i = 0; i < BLOCKS; i++)
        if (i % 4)
            free(blocks[i]);
    for (int i = 0; i < 32; i++)
        memset(opaque(malloc(MIB)), 1, MIB / 4);
    for (int i = 0; i < 64; i++)
        opaque(malloc(120 * KIB));
    memset(opaque(zeroed), 1, sizeof zeroed);
    pointer_table(10 * MIB / sizeof(void *));
    static volatile bool done;
    spawn(use_stack, (void *)&done);
    while (!done)
        usleep(1000);
}

static void check_segment(const void *address, tide_segment expected, const char *what)
{
    tide_segment found = tide_locate(address).segment;
    CHECK(found == expected, "%s is in segment %d, not %d", what, found, expected);
}

static void *check_own_stack(void *local) { return check_segment(&local, TIDE_SEGMENT_STACK, "a local"), NULL; }

static void check_locate(void)
{
    for (size_t size = 24; size < 4 * MIB; size *= 100) {
        char *block = opaque(malloc(size));
        tide_place place = tide_locate(block + size - 1);
        CHECK(place.segment == TIDE_SEGMENT_BLOCK && place.start == block, "lost a block of %zu", size);
        CHECK(place.size == malloc_usable_size(block), "a block of %zu has %zu bytes", size, place.size);
        free(opaque(block));
        CHECK(tide_locate(block).segment != TIDE_SEGMENT_BLOCK, "a freed block of %zu is live", size);
    }
    check_own_stack(NULL), on_new_thread(check_own_stack, NULL);
    check_segment((void *)(uintptr_t)lay_out, TIDE_SEGMENT_CODE, "a function");
    check_segment(&initialised, TIDE_SEGMENT_DATA, "a variable");
    check_segment(zeroed + MIB, TIDE_SEGMENT_DATA, "bss");
    check_segment("text", TIDE_SEGMENT_READ_ONLY, "a literal");
    check_segment(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0), TIDE_SEGMENT_OTHER, "a mapping");
    check_segment(NULL, TIDE_SEGMENT_UNMAPPED, "NULL");
}

static void check_figures(void)
{
    static char text[8192];
    tide_stats stats;
    CHECK(tide_read_stats(&stats, sizeof stats) == 0, "no statistics");
    CHECK(stats.sizes[4].blocks >= BLOCKS / 4 && stats.holes > 47 * MIB, "the heap was not seen");
    stats.holes = 7;
    CHECK(tide_read_stats(&stats, 16) == 0 && stats.holes == 7, "wrote past a short structure");
    long length = tide_format_stats(NULL, 0, "json");
    CHECK(length > 100 && tide_format_stats(text, 5, "JSON") > 100 && strlen(text) == 4, "bad lengths");
    CHECK(tide_format_stats(text, sizeof text, "xml") == -1 && errno == EINVAL, "xml was accepted");
    CHECK(tide_format_stats(text, sizeof text, "json") > 0, "no JSON");
    fputs(text, stdout);
}

int main(int argc, char **argv)
{
    if (argument_is(argc, argv, 1, "locate"))
        return check_locate(), 0;
    lay_out();
    if (argument_is(argc, argv, 1, "wait"))
        say(1, "ready"), getchar();
    else
        check_figures();
    // As the GNU tools do.
    fclose(stderr);
}
