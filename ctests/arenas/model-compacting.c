/* The compacting heap against the shadow model. A block's `start` is where it was last seen. */
#include "model.h"

enum { MOST_PINS = 4 };

static struct model model;
static tide_compacting_heap *heap;
static struct block pins[MOST_PINS];

/* Checks a block, and returns its size if it has moved. */
static size_t visit(struct block *block)
{
    unsigned char *before = block->start;
    block->start = tide_compacting_pin(heap, block->handle);
    CHECK(block->start, "a live handle is stale");
    check_place(block->start, block->size, block->alignment);
    check_contents(block);
    tide_compacting_unpin(heap, block->handle);
    return block->start == before || !real_addresses ? 0 : block->size;
}

static void unpin(struct block *pin)
{
    if (!pin->handle.id)
        return;
    CHECK(visit(pin) == 0, "a pinned block moved");
    tide_compacting_unpin(heap, pin->handle);
    pin->handle.id = 0;
}

static void allocate(void)
{
    size_t size = random_size(), alignment = random_alignment();
    tide_handle handle = tide_compacting_allocate(heap, size, alignment);
    if (add(&model, handle.id ? tide_compacting_pin(heap, handle) : NULL, size, alignment)) {
        model.blocks[model.count - 1].handle = handle;
        tide_compacting_unpin(heap, handle);
    }
}

static void release(size_t index)
{
    CHECK(visit(&model.blocks[index]) == 0, "a block moved outside a step");
    tide_handle handle = forget(&model, index).handle;
    for (size_t i = 0; i < MOST_PINS; i++)
        if (pins[i].handle.id == handle.id)
            unpin(&pins[i]);
    tide_compacting_free(heap, handle);
    if (below(2))
        allocate(); /* It may take the same place. */
    CHECK(!tide_compacting_pin(heap, handle) && errno == ESTALE, "a freed handle is live");
}

static bool step_within(size_t budget)
{
    bool more = tide_compacting_step(heap, budget);
    size_t bytes = 0, blocks = 0;
    for (size_t i = 0; i < model.count; i++) {
        size_t moved = visit(&model.blocks[i]);
        bytes += moved;
        blocks += moved > 0;
    }
    CHECK(bytes <= budget || blocks == 1, "a step of %zu bytes moved %zu", budget, bytes);
    return more;
}

static void check_packs_tightly(void)
{
    for (size_t i = 0; i < MOST_PINS; i++)
        unpin(&pins[i]);
    while (step_within(32 * KIB)) {}
    size_t padding = 0;
    for (size_t i = 0; i < model.count; i++)
        padding += model.blocks[i].alignment > 8 ? model.blocks[i].alignment - 8 : 0;
    tide_usage usage = tide_usage_of(heap);
    CHECK(usage.held <= usage.used + padding, "%zu held for %zu used", usage.held, usage.used);
}

int main(int argc, char **argv)
{
    start_model(argc, argv);
    heap = tide_compacting_create(&options);
    CHECK(heap, "cannot create: %s", strerror(errno));
    for (size_t step = 0; step < STEPS / 2; step++) {
        size_t choice = below(2000);
        if (choice == 0) {
            tide_compacting_reset(heap);
            memset(pins, 0, sizeof pins);
            while (model.count)
                CHECK(!tide_compacting_pin(heap, forget(&model, 0).handle), "a handle outlived a reset");
            check_empty(heap);
        } else if (choice < 4) {
            check_packs_tightly();
        } else if (choice < 40) {
            step_within(random_size() * 4);
        } else if (choice < 60 && model.count) {
            struct block *pin = &pins[below(MOST_PINS)];
            unpin(pin);
            *pin = model.blocks[below(model.count)];
            CHECK(tide_compacting_pin(heap, pin->handle), "cannot pin");
        } else if (should_allocate(&model, step)) {
            allocate();
        } else {
            release(below(model.count));
        }
        check_usage(heap, model.bytes);
    }
    check_packs_tightly();
    tide_compacting_destroy(heap);
    return finish_model();
}
