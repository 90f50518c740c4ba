/* The buddy allocator against the shadow model. Whenever it is empty, everything must have merged. */
#include "model.h"

static struct model model;

static void check_merged(tide_buddy *buddy)
{
    check_empty(buddy);
    /* An empty region is one block for each bit of its size. */
    size_t region = tide_usage_of(buddy).held;
    for (size_t size = (size_t)1 << 20; size >= 16; size /= 2)
        if (region & size)
            CHECK(add(&model, tide_buddy_allocate(buddy, size, 16), size, 16), "%zu did not merge", size);
    CHECK(!tide_buddy_allocate(buddy, 1, 1), "a full region gave a block");
    while (model.count)
        tide_buddy_free(buddy, take(&model, 0).start);
}

int main(int argc, char **argv)
{
    start_model(argc, argv);
    tide_buddy *buddy = tide_buddy_create(&options);
    CHECK(buddy, "cannot create: %s", strerror(errno));
    for (size_t step = 0; step < STEPS; step++) {
        if (below(5000) == 0) {
            take_down_to(&model, 0);
            tide_buddy_reset(buddy);
        } else if (should_allocate(&model, step)) {
            size_t size = random_size(), alignment = random_alignment();
            add(&model, tide_buddy_allocate(buddy, size, alignment), size, alignment);
        } else {
            tide_buddy_free(buddy, take(&model, below(model.count)).start);
        }
        check_usage(buddy, model.bytes);
        if (model.count == 0 && below(20) == 0)
            check_merged(buddy);
    }
    while (model.count)
        tide_buddy_free(buddy, take(&model, 0).start);
    check_merged(buddy);
    tide_buddy_destroy(buddy);
    return finish_model();
}
