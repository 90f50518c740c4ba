/* mallinfo2 follows the program's blocks at once, and mallinfo agrees with it. */
#include "check.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static struct mallinfo2 consistent_figures(void)
{
    struct mallinfo2 wide = mallinfo2();
    struct mallinfo narrow = mallinfo();
    CHECK(wide.arena == wide.uordblks + wide.fordblks, "arena is not used plus free");
    CHECK(wide.usmblks == 0, "usmblks is not 0");
#define SAME(field) CHECK(narrow.field == (int)wide.field, "mallinfo differs in " #field)
    SAME(arena), SAME(ordblks), SAME(smblks), SAME(hblks), SAME(hblkhd);
    SAME(usmblks), SAME(fsmblks), SAME(uordblks), SAME(fordblks), SAME(keepcost);
    return wide;
}

static void *free_elsewhere(void *chain)
{
    free_chain(*(Chain *)chain);
    return NULL;
}

static void follow(size_t size, size_t count, bool remote)
{
    struct mallinfo2 before = consistent_figures();
    Chain chain = filled_chain(size, size * count);
    struct mallinfo2 during = consistent_figures();
    remote ? on_new_thread(free_elsewhere, &chain) : free_elsewhere(&chain);
    struct mallinfo2 after = consistent_figures();

    bool mapped = size >= 128 * KIB;
    size_t rise = mapped ? during.hblkhd - before.hblkhd : during.uordblks - before.uordblks;
    CHECK(rise >= chain.bytes && rise <= chain.bytes * 5 / 4, "%zu blocks of %zu counted as %zu",
          count, size, rise);
    CHECK(during.hblks - before.hblks == (mapped ? count : 0), "hblks is wrong for %zu", size);
    CHECK(!mapped || during.uordblks == before.uordblks, "large blocks count in uordblks");
    CHECK(after.uordblks == before.uordblks && after.hblkhd == before.hblkhd,
          "%zu freed blocks of %zu still count: %zu, was %zu", count, size,
          after.uordblks + after.hblkhd, before.uordblks + before.hblkhd);
}

int main(void)
{
    static const size_t sizes[] = {16, 160, 1024, 5000, 100000, 128 * KIB, MIB};
    on_new_thread(churn_on_thread, NULL); /* libc keeps a block for the cached stack. */
    for (size_t i = 0; i < COUNT(sizes); i++) {
        follow(sizes[i], 1, false);
        follow(sizes[i], 50, false);
        follow(sizes[i], 50, true);
    }
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 200; i++)
        on_new_thread(churn_on_thread, NULL);
    CHECK(mallinfo2().uordblks <= before, "uordblks grows as threads come and go");
    return 0;
}
