/* Every allocator behind one interface, for the behaviour that they have in common. */
#ifndef TIDEMALLOC_FAMILY_H
#define TIDEMALLOC_FAMILY_H

#include "check.h"

#include <tidemalloc_inline.h>

enum kind { ARENA, FRAME, LOW, HIGH, POOL, SHARED, CLASS, BUDDY, COMPACTING, KINDS };

static const char *const kind_names[] = {"arena", "frame", "low", "high", "pool", "shared", "class", "buddy", "compacting"};

/* The size and alignment of a pool's blocks. */
enum { SIZE = 24, ALIGNMENT = 8 };

struct member {
    enum kind kind;
    void *whole;
    tide_arena *arena;
    /* The compacting heap's newest block, which stays pinned. */
    tide_handle handle;
};

static inline enum kind kind_named(const char *name)
{
    for (int kind = 0; kind < KINDS; kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    FAIL("unknown kind %s", name);
}

static inline struct member create(enum kind kind, const tide_options *options)
{
    void *whole = kind == ARENA    ? (void *)tide_arena_create(options)
                  : kind == FRAME  ? (void *)tide_double_frame_create(options)
                  : kind <= HIGH   ? (void *)tide_double_stack_create(options)
                  : kind == POOL   ? (void *)tide_pool_create(options, SIZE, ALIGNMENT)
                  : kind == SHARED ? (void *)tide_pool_create_shared(options, SIZE, ALIGNMENT)
                  : kind == CLASS  ? (void *)tide_class_pool_create(options)
                  : kind == BUDDY  ? (void *)tide_buddy_create(options)
                                   : (void *)tide_compacting_create(options);
    tide_arena *arena = !whole || kind > HIGH ? NULL
                        : kind == FRAME       ? tide_double_frame_current(whole)
                        : kind == LOW         ? tide_double_stack_low(whole)
                        : kind == HIGH        ? tide_double_stack_high(whole)
                                              : whole;
    return (struct member){kind, whole, arena, {0}};
}

static inline void *allocate(struct member *member, size_t size, size_t alignment)
{
    switch (member->kind) {
    case POOL:
    case SHARED: return tide_pool_allocate(member->whole);
    case CLASS: return tide_class_pool_allocate(member->whole, size, alignment);
    case BUDDY: return tide_buddy_allocate(member->whole, size, alignment);
    case COMPACTING:
        member->handle = tide_compacting_allocate(member->whole, size, alignment);
        return member->handle.id ? tide_compacting_pin(member->whole, member->handle) : NULL;
    default: return tide_arena_allocate(member->arena, size, alignment);
    }
}

static inline void reset(struct member *member)
{
    switch (member->kind) {
    case POOL:
    case SHARED: tide_pool_reset(member->whole); break;
    case CLASS: tide_class_pool_reset(member->whole); break;
    case BUDDY: tide_buddy_reset(member->whole); break;
    case COMPACTING: tide_compacting_reset(member->whole); break;
    default: tide_arena_reset(member->arena);
    }
}

/* Frees a block of SIZE bytes, in an allocator that frees by pointer. */
static inline void release(struct member *member, void *block)
{
    switch (member->kind) {
    case POOL:
    case SHARED: tide_pool_free(member->whole, block); break;
    case CLASS: tide_class_pool_free(member->whole, block, SIZE, ALIGNMENT); break;
    case BUDDY: tide_buddy_free(member->whole, block); break;
    default: FAIL("%s does not free by pointer", kind_names[member->kind]);
    }
}

static inline void destroy(struct member *member)
{
    switch (member->kind) {
    case ARENA: tide_arena_destroy(member->whole); break;
    case FRAME: tide_double_frame_destroy(member->whole); break;
    case POOL:
    case SHARED: tide_pool_destroy(member->whole); break;
    case CLASS: tide_class_pool_destroy(member->whole); break;
    case BUDDY: tide_buddy_destroy(member->whole); break;
    case COMPACTING: tide_compacting_destroy(member->whole); break;
    default: tide_double_stack_destroy(member->whole);
    }
}

#endif
