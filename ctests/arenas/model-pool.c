/* Pools against the shadow model, which also predicts exactly when one is full. */
#include "model.h"

static struct model model;

static void run(size_t size, size_t alignment, bool shared)
{
    tide_pool *pool = (shared ? tide_pool_create_shared : tide_pool_create)(&options, size, alignment);
    CHECK(pool, "cannot create: %s", strerror(errno));
    size_t stride = ((size < 8 ? 8 : size) + alignment - 1) / alignment * alignment;
    size_t skipped = -(uintptr_t)options.buffer % alignment;
    size_t in_buffer = options.buffer_size > skipped ? (options.buffer_size - skipped) / stride : 0;
    size_t on_heap = options.budget ? (options.budget - options.buffer_size) / stride : 0;
    size_t capacity = is_limited() ? in_buffer + on_heap : SIZE_MAX;

    for (size_t step = 0; step < STEPS / 4; step++) {
        if (below(4000) == 0) {
            take_down_to(&model, 0);
            tide_pool_reset(pool);
        } else if (should_allocate(&model, step)) {
            bool has_room = model.count < capacity;
            CHECK(add(&model, tide_pool_allocate(pool), size, alignment) == has_room,
                  "%zu of %zu blocks of %zu bytes", model.count, capacity, stride);
        } else {
            tide_pool_free(pool, take(&model, below(model.count)).start);
        }
        check_usage(pool, model.bytes);
        CHECK(tide_usage_of(pool).used == model.count * stride, "the count is wrong");
    }
    take_down_to(&model, 0);
    tide_pool_destroy(pool);
}

int main(int argc, char **argv)
{
    start_model(argc, argv);
    for (int shared = 0; shared < 2; shared++) {
        run(1, 1, shared);
        run(13, 1, shared);
        run(200, 8, shared);
        run(24, 8192, shared);
        for (int i = 0; i < 4; i++)
            run(random_size(), random_alignment(), shared);
    }
    return finish_model();
}
