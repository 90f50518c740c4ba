/* The size-class pool against the shadow model. */
#include "model.h"

static struct model model;

static size_t charged(size_t size, size_t alignment)
{
    size_t step = alignment == 16 ? 16 : 8;
    size += size == 0;
    return size > 128 || alignment > 16 ? size : (size + step - 1) / step * step;
}

int main(int argc, char **argv)
{
    start_model(argc, argv);
    tide_class_pool *pool = tide_class_pool_create(&options);
    CHECK(pool, "cannot create: %s", strerror(errno));
    size_t used = 0;
    for (size_t step = 0; step < STEPS; step++) {
        if (below(10000) == 0) {
            take_down_to(&model, 0);
            tide_class_pool_reset(pool);
            used = 0;
        } else if (should_allocate(&model, step)) {
            size_t size = below(8) ? below(140) : random_size(), alignment = random_alignment();
            if (add(&model, tide_class_pool_allocate(pool, size, alignment), size, alignment))
                used += charged(size, alignment);
        } else {
            struct block block = take(&model, below(model.count));
            tide_class_pool_free(pool, block.start, block.size, block.alignment);
            used -= charged(block.size, block.alignment);
        }
        check_usage(pool, model.bytes);
        CHECK(tide_usage_of(pool).used == used, "the count is wrong");
    }
    take_down_to(&model, 0);
    tide_class_pool_destroy(pool);
    return finish_model();
}
