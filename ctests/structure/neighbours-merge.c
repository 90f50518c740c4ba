/* Three neighbours freed in any order become one hole, which serves a request that no two of them
 * could, before the heap grows. Arguments: block size, order (such as 021), `own` or `other` thread. */
#include "check.h"

static char *block[64];
static const char *order;

/* The first of three blocks in a row that have a live neighbour on either side. */
static char **find_row(size_t size)
{
    size_t length = 0;
    for (size_t i = 1; i < COUNT(block); i++) {
        length = (size_t)labs(block[i] - block[i - 1]) < size + size / 8 ? length + 1 : 0;
        if (length == 4)
            return &block[i - 3];
    }
    FAIL("no five blocks of %zu bytes are neighbours", size);
}

static void *free_row(void *row)
{
    for (const char *digit = order; *digit; digit++)
        free(((char **)row)[*digit - '0']);
    return NULL;
}

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1);
    bool remote = argument_is(argc, argv, 3, "other");
    order = argv[2];
    for (size_t i = 0; i < COUNT(block); i++)
        block[i] = filled(size);
    char **row = find_row(size);
    uintptr_t start = (uintptr_t)(row[0] < row[2] ? row[0] : row[2]);
    remote ? on_new_thread(free_row, row) : free_row(row);

    size_t wanted = size * 5 / 2;
    void *top = sbrk(0);
    for (int tries = 0; tries < 4096 && sbrk(0) == top; tries++) {
        void *merged = malloc(wanted);
        CHECK(merged, "malloc(%zu) failed", wanted);
        if ((uintptr_t)merged - start < size) {
            CHECK_HEAP();
            return 0;
        }
    }
    FAIL("the heap grew although the hole could have served");
}
