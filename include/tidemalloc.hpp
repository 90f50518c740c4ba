// tidemalloc's purpose-built allocators for C++17, with or without exceptions.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// A call that fails throws std::bad_alloc. Without exceptions, `create`, `make_unique` and a
// compacting heap's `allocate` return null and the rest abort. `try_allocate` always returns null.
// Allocators are neither copied nor moved, because containers point to them.
#ifndef TIDEMALLOC_HPP
#define TIDEMALLOC_HPP

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

// libc++ has it from version 16.
#if __has_include(<memory_resource>)
#include <memory_resource>
#define TIDE_HAS_PMR 1
#else
#define TIDE_HAS_PMR 0
#endif

#include "tidemalloc_inline.h"

namespace tide {

inline constexpr std::size_t no_limit = SIZE_MAX;
inline constexpr std::size_t default_alignment = alignof(std::max_align_t);

// `{"name"}`, `{"name", budget}` or `{"name", buffer, size}`. See tide_options.
struct options : tide_options {
    options(const char *label = nullptr, std::size_t most = 0) noexcept
        : tide_options{label, most, nullptr, 0, false} {}
    options(const char *label, void *memory, std::size_t size, std::size_t most = 0) noexcept
        : tide_options{label, most, memory, size, false} {}
};

// `arena(adopt, tide_arena_create(...))` takes over an allocator that was made through the C
// interface, which is how to survive a failure to make one without exceptions.
inline constexpr struct adopt_t {
    explicit adopt_t() = default;
} adopt{};

namespace detail {

template <class Exception, class... Arguments>
[[noreturn]] void fail(Arguments... arguments) {
#if __cpp_exceptions
    throw Exception(arguments...);
#else
    std::fprintf(stderr, "tidemalloc: %s\n", Exception(arguments...).what());
    std::abort();
#endif
}

template <class T>
T *or_fail(T *block) {
    if (!block) fail<std::bad_alloc>();
    return block;
}

// For the calls that return null when there are no exceptions.
template <class T>
T or_throw(T result) {
#if __cpp_exceptions
    if (!result) throw std::bad_alloc();
#endif
    return result;
}

template <class T>
T *created(T *native) {
    if (!native && errno == EINVAL)
        fail<std::invalid_argument>("bad alignment, buffer or budget for an allocator");
    return or_fail(native);
}

// Builds aggregates too, which parentheses cannot before C++20.
template <class T, class... Arguments>
T *construct(void *block, Arguments &&...arguments) {
    if constexpr (std::is_constructible_v<T, Arguments...>)
        return ::new (block) T(std::forward<Arguments>(arguments)...);
    else
        return ::new (block) T{std::forward<Arguments>(arguments)...};
}

template <class Native, void (*Destroy)(Native *) noexcept>
class owner {
public:
    owner(adopt_t, Native *adopted) : native_(created(adopted)), owns_(true) {}
    // Not const, or `arena({"name"})` would also match the derived class's copy constructor.
    owner(owner &) = delete;
    owner &operator=(const owner &) = delete;

    Native *native() const noexcept { return native_; }
    tide_usage usage() const noexcept { return tide_usage_of(native_); }

protected:
    owner(Native *part, std::false_type) noexcept : native_(part), owns_(false) {}
    ~owner() {
        if (owns_) Destroy(native_);
    }

private:
    Native *native_;
    bool owns_;
};

// Gives a class with `try_allocate` and `deallocate` both a direct `allocate` and the virtual one.
template <class Self>
class resource
#if TIDE_HAS_PMR
    : public std::pmr::memory_resource
#endif
{
public:
    [[nodiscard]] void *allocate(std::size_t size, std::size_t alignment = default_alignment) {
        return or_fail(static_cast<Self *>(this)->try_allocate(size, alignment));
    }

#if TIDE_HAS_PMR
private:
    void *do_allocate(std::size_t size, std::size_t alignment) final {
        return allocate(size, alignment);
    }
    void do_deallocate(void *block, std::size_t size, std::size_t alignment) final {
        static_cast<Self *>(this)->deallocate(block, size, alignment);
    }
    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept final {
        return this == &other;
    }
#endif
};

} // namespace detail

// Bumps a pointer, and frees by rewinding. For one thread at a time.
class arena : public detail::resource<arena>, public detail::owner<tide_arena, tide_arena_destroy> {
public:
    using owner::owner;
    explicit arena(const options &settings = {}) : owner(adopt, tide_arena_create(&settings)) {}
    // Here, the resource is still whole for the destructors that this runs.
    ~arena() { reset(); }

    [[nodiscard]] void *try_allocate(std::size_t size,
                                     std::size_t alignment = default_alignment) noexcept {
        return tide_arena_allocate(native(), size, alignment);
    }
    void deallocate(void *, std::size_t, std::size_t = default_alignment) noexcept {}

    // Constructs a T that is destroyed when the arena is rewound past it, reset or destroyed.
    template <class T, class... Arguments>
    T *create(Arguments &&...arguments) {
        static_assert(!std::is_array_v<T>, "use std::array");
        void *block = detail::or_throw(try_allocate(sizeof(T), alignof(T)));
        if (!block) return nullptr;
        T *object = detail::construct<T>(block, std::forward<Arguments>(arguments)...);
        if constexpr (!std::is_trivially_destructible_v<T>) {
            // Only now, so that whatever the constructor created here outlives the object.
            auto destroy = [](void *address) noexcept { static_cast<T *>(address)->~T(); };
            if (!tide_arena_on_rewind(native(), destroy, block)) {
                destroy(block);
                return detail::or_throw<T *>(nullptr);
            }
        }
        return object;
    }

    [[nodiscard]] tide_mark mark() const noexcept { return tide_arena_mark(native()); }
    void rewind(tide_mark place) noexcept { tide_arena_rewind(native(), place); }
    void reset() noexcept { tide_arena_reset(native()); }

private:
    friend class double_frame;
    friend class double_stack;
    arena(tide_arena *part, std::false_type owns) noexcept : owner(part, owns) {}
};

// Rewinds an arena at the end of a block.
class scope {
public:
    explicit scope(arena &source) noexcept : arena_(source), mark_(source.mark()) {}
    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;
    ~scope() { arena_.rewind(mark_); }

private:
    arena &arena_;
    tide_mark mark_;
};

// Two arenas that take turns, so that a block lives for two frames. For one thread at a time.
class double_frame : public detail::resource<double_frame>,
                     public detail::owner<tide_double_frame, tide_double_frame_destroy> {
public:
    using owner::owner;
    explicit double_frame(const options &settings = {})
        : owner(adopt, tide_double_frame_create(&settings)) {}
    // This frame's objects go first, as they may refer to the last frame's.
    ~double_frame() {
        current().reset();
        previous().reset();
    }

    arena &current() noexcept { return *current_; }
    arena &previous() noexcept { return current_ == &first_ ? second_ : first_; }

    // Starts a frame. The last frame's blocks stay; those before are freed.
    arena &swap() noexcept {
        current_ = &previous();
        tide_double_frame_swap(native());
        return current();
    }

    [[nodiscard]] void *try_allocate(std::size_t size,
                                     std::size_t alignment = default_alignment) noexcept {
        return current().try_allocate(size, alignment);
    }
    void deallocate(void *, std::size_t, std::size_t = default_alignment) noexcept {}

private:
    arena first_{tide_double_frame_current(native()), {}};
    arena second_{tide_double_frame_previous(native()), {}};
    arena *current_ = &first_;
};

// Two arenas that grow towards each other in one region. For one thread at a time, for both.
class double_stack : public detail::owner<tide_double_stack, tide_double_stack_destroy> {
public:
    using owner::owner;
    explicit double_stack(const options &settings)
        : owner(adopt, tide_double_stack_create(&settings)) {}

    arena &low() noexcept { return low_; }
    arena &high() noexcept { return high_; }

private:
    arena low_{tide_double_stack_low(native()), {}};
    arena high_{tide_double_stack_high(native()), {}};
};

// Blocks of one size. A larger or more aligned request fails. For one thread at a time.
class pool : public detail::resource<pool>, public detail::owner<tide_pool, tide_pool_destroy> {
public:
    pool(const options &settings, std::size_t size, std::size_t alignment = default_alignment)
        : pool(adopt, tide_pool_create(&settings, size, alignment), size, alignment) {}
    // Takes over a pool that was created with this size and alignment.
    pool(adopt_t, tide_pool *adopted, std::size_t size, std::size_t alignment)
        : owner(adopt, adopted), size_(size), alignment_(alignment) {}

    [[nodiscard]] void *try_allocate() noexcept { return tide_pool_allocate(native()); }
    [[nodiscard]] void *try_allocate(std::size_t size,
                                     std::size_t alignment = default_alignment) noexcept {
        bool fits = size <= size_ && alignment - 1 < alignment_ && !(alignment & (alignment - 1));
        return fits ? try_allocate() : nullptr;
    }
    using resource::allocate;
    [[nodiscard]] void *allocate() { return detail::or_fail(try_allocate()); }
    void deallocate(void *block, std::size_t = 0, std::size_t = 0) noexcept {
        tide_pool_free(native(), block);
    }
    void reset() noexcept { tide_pool_reset(native()); }

private:
    std::size_t size_, alignment_;
};

// A pool in which any threads may allocate and free at once.
class shared_pool : public pool {
public:
    shared_pool(const options &settings, std::size_t size,
                std::size_t alignment = default_alignment)
        : pool(adopt, tide_pool_create_shared(&settings, size, alignment), size, alignment) {}
};

// Blocks of up to 128 bytes from sixteen lists, and larger ones from the heap. It suits any
// container. For one thread at a time.
class class_pool : public detail::resource<class_pool>,
                   public detail::owner<tide_class_pool, tide_class_pool_destroy> {
public:
    using owner::owner;
    explicit class_pool(const options &settings = {})
        : owner(adopt, tide_class_pool_create(&settings)) {}

    [[nodiscard]] void *try_allocate(std::size_t size,
                                     std::size_t alignment = default_alignment) noexcept {
        return tide_class_pool_allocate(native(), size, alignment);
    }
    void deallocate(void *block, std::size_t size,
                    std::size_t alignment = default_alignment) noexcept {
        tide_class_pool_free(native(), block, size, alignment);
    }
    void reset() noexcept { tide_class_pool_reset(native()); }
};

// Power-of-two blocks that split and merge in one region. For one thread at a time.
class buddy : public detail::resource<buddy>, public detail::owner<tide_buddy, tide_buddy_destroy> {
public:
    using owner::owner;
    explicit buddy(const options &settings) : owner(adopt, tide_buddy_create(&settings)) {}

    [[nodiscard]] void *try_allocate(std::size_t size,
                                     std::size_t alignment = default_alignment) noexcept {
        return tide_buddy_allocate(native(), size, alignment);
    }
    void deallocate(void *block, std::size_t = 0, std::size_t = 0) noexcept {
        tide_buddy_free(native(), block);
    }
    void reset() noexcept { tide_buddy_reset(native()); }
};

// Names a block of a compacting heap, wherever it moves. False if it names none.
struct handle : tide_handle {
    handle(tide_handle other = {0}) noexcept : tide_handle(other) {}
    explicit operator bool() const noexcept { return id != 0; }
};

// Blocks that are reached by handles, and so can slide together. For one thread at a time.
class compacting_heap : public detail::owner<tide_compacting_heap, tide_compacting_destroy> {
    struct unpinner {
        tide_compacting_heap *heap = nullptr;
        handle block;
        void operator()(const void *) const noexcept { tide_compacting_unpin(heap, block); }
    };

public:
    // Holds a block in place while it lives. T may be an array type.
    template <class T>
    using pinned = std::unique_ptr<T, unpinner>;

    using owner::owner;
    explicit compacting_heap(const options &settings)
        : owner(adopt, tide_compacting_create(&settings)) {}

    [[nodiscard]] handle try_allocate(std::size_t size,
                                      std::size_t alignment = default_alignment) noexcept {
        return tide_compacting_allocate(native(), size, alignment);
    }
    [[nodiscard]] handle allocate(std::size_t size, std::size_t alignment = default_alignment) {
        return detail::or_throw(try_allocate(size, alignment));
    }
    void deallocate(handle block) noexcept { tide_compacting_free(native(), block); }

    // Null if the handle is stale.
    template <class T = std::byte[]>
    [[nodiscard]] pinned<T> pin(handle block) noexcept {
        static_assert(std::is_trivially_copyable_v<T>, "blocks are moved as bytes");
        auto *address = static_cast<std::remove_extent_t<T> *>(tide_compacting_pin(native(), block));
        return pinned<T>(address, unpinner{native(), block});
    }

    // Moves at most `budget` bytes, or one block, and returns true if work remains.
    bool step(std::size_t budget) noexcept { return tide_compacting_step(native(), budget); }
    void reset() noexcept { tide_compacting_reset(native()); }
};

// An STL allocator over any of the resources above, with no virtual call. As with std::pmr, a
// container keeps its resource when it is assigned to; unlike it, copies and swaps carry it along.
template <class T, class Resource>
class allocator {
public:
    using value_type = T;
    using propagate_on_container_swap = std::true_type;

    allocator(Resource &source) noexcept : resource_(&source) {}
    template <class U>
    allocator(const allocator<U, Resource> &other) noexcept : resource_(&other.resource()) {}

    [[nodiscard]] T *allocate(std::size_t count) {
        if (count > SIZE_MAX / sizeof(T)) detail::fail<std::bad_array_new_length>();
        return static_cast<T *>(resource_->allocate(count * sizeof(T), alignof(T)));
    }
    void deallocate(T *block, std::size_t count) noexcept {
        resource_->deallocate(block, count * sizeof(T), alignof(T));
    }
    Resource &resource() const noexcept { return *resource_; }

    template <class U>
    bool operator==(const allocator<U, Resource> &other) const noexcept {
        return resource_ == &other.resource();
    }
    template <class U>
    bool operator!=(const allocator<U, Resource> &other) const noexcept {
        return !(*this == other);
    }

private:
    Resource *resource_;
};

// Remembers the block, so that a pointer to a base with a virtual destructor frees all of it.
template <class Resource>
struct deleter {
    Resource *resource = nullptr;
    void *block = nullptr;
    std::size_t size = 0, alignment = 0;

    template <class T>
    void operator()(T *object) const noexcept {
        object->~T();
        resource->deallocate(block, size, alignment);
    }
};

template <class T, class Resource>
using unique_ptr = std::unique_ptr<T, deleter<Resource>>;

template <class T, class Resource, class... Arguments>
[[nodiscard]] unique_ptr<T, Resource> make_unique(Resource &resource, Arguments &&...arguments) {
    static_assert(!std::is_array_v<T>, "use std::array or a container");
    void *block = detail::or_throw(resource.try_allocate(sizeof(T), alignof(T)));
    if (!block) return nullptr;
    deleter<Resource> free_block{&resource, block, sizeof(T), alignof(T)};
    // Frees the bytes if the constructor throws.
    unique_ptr<char, Resource> guard(static_cast<char *>(block), free_block);
    T *object = detail::construct<T>(block, std::forward<Arguments>(arguments)...);
    guard.release();
    return {object, free_block};
}

// The object and its counts share one block. The resource must outlive every weak_ptr too.
template <class T, class Resource, class... Arguments>
[[nodiscard]] std::shared_ptr<T> allocate_shared(Resource &resource, Arguments &&...arguments) {
    return std::allocate_shared<T>(allocator<std::remove_cv_t<T>, Resource>(resource),
                                   std::forward<Arguments>(arguments)...);
}

// `struct node : tide::pooled<node>` makes `new node` use a shared pool, which lasts as long as the
// process. Any thread may delete. Arrays, and derived classes of another size, use the heap.
template <class T>
class pooled {
public:
    // Hide this with a public function in T to give the pool a name, a budget or a buffer.
    static options pool_options() noexcept { return {}; }

    static void *operator new(std::size_t size) {
        return fits(size) ? detail::or_fail(from_pool()) : from_heap(size);
    }
    static void *operator new(std::size_t size, std::align_val_t alignment) {
        return fits(size, alignment) ? detail::or_fail(from_pool()) : from_heap(size, alignment);
    }
    static void *operator new(std::size_t size, const std::nothrow_t &tag) noexcept {
        return fits(size) ? from_pool() : from_heap(size, tag);
    }
    static void *operator new(std::size_t size, std::align_val_t alignment,
                              const std::nothrow_t &tag) noexcept {
        return fits(size, alignment) ? from_pool() : from_heap(size, alignment, tag);
    }
    static void *operator new(std::size_t, void *place) noexcept { return place; }

    // These ask the pool, since the forms that follow a throwing constructor are not told the size.
    static void operator delete(void *block) noexcept {
        if (!to_pool(block)) to_heap(block);
    }
    static void operator delete(void *block, std::align_val_t alignment) noexcept {
        if (!to_pool(block)) to_heap(block, alignment);
    }
    static void operator delete(void *block, const std::nothrow_t &) noexcept {
        operator delete(block);
    }
    static void operator delete(void *block, std::align_val_t alignment,
                                const std::nothrow_t &) noexcept {
        operator delete(block, alignment);
    }
    static void operator delete(void *, void *) noexcept {}

    static tide_usage pool_usage() noexcept {
        tide_pool *native = pool_.load(std::memory_order_acquire);
        return native ? tide_usage_of(native) : tide_usage{0, 0, 0};
    }

private:
    // A derived class of the same size may need more alignment than T, without saying so.
    static constexpr std::size_t block_alignment() noexcept {
        std::size_t implied = (sizeof(T) | default_alignment) & -(sizeof(T) | default_alignment);
        return alignof(T) > implied ? alignof(T) : implied;
    }

    static constexpr bool fits(std::size_t size, std::align_val_t alignment = {}) noexcept {
        return size == sizeof(T) && static_cast<std::size_t>(alignment) <= block_alignment();
    }

    // Out of line, or GCC pairs a global operator with one of ours and warns of a mismatch.
    template <class... Arguments>
    [[gnu::noinline]] static void *from_heap(Arguments... arguments) {
        return ::operator new(arguments...);
    }
    template <class... Arguments>
    [[gnu::noinline]] static void to_heap(Arguments... arguments) noexcept {
        ::operator delete(arguments...);
    }

    static void *from_pool() noexcept {
        tide_pool *native = pool_.load(std::memory_order_acquire);
        if (!native && !(native = create_pool())) return nullptr;
        return tide_pool_allocate_slow(native);
    }

    static bool to_pool(void *block) noexcept {
        tide_pool *native = pool_.load(std::memory_order_acquire);
        return native && tide_pool_try_free(native, block);
    }

    // Not a local static, whose guard a fork could leave held.
    [[gnu::cold]] static tide_pool *create_pool() noexcept {
        options settings = T::pool_options();
        char name[64] = {};
        if (!settings.name) {
            std::string_view type = __PRETTY_FUNCTION__; // "... [with T = node]"
            type.remove_prefix(type.find("T = ") + 4);
            type.substr(0, type.find_first_of(";]")).copy(name, sizeof name - 1);
            settings.name = name;
        }
        tide_pool *fresh = tide_pool_create_shared(&settings, sizeof(T), block_alignment());
        tide_pool *first = nullptr;
        if (pool_.compare_exchange_strong(first, fresh)) return fresh;
        tide_pool_destroy(fresh);
        return first;
    }

    static inline std::atomic<tide_pool *> pool_{nullptr};
};

} // namespace tide

#endif
