// The C++ header, with and without exceptions.
#include "check.h"

#include <tidemalloc.hpp>

#include <array>
#include <deque>
#include <list>
#include <map>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define EXPECT(condition) CHECK(condition, "%s", #condition)

namespace {

std::string events;

struct noisy {
    explicit noisy(char letter) : name(letter) {}
    ~noisy() { events += name; }
    char name;
};

struct alignas(256) aligned {
    int value;
};

template <class T>
bool is_aligned(const T *object) {
    return reinterpret_cast<uintptr_t>(opaque(object)) % alignof(T) == 0;
}

template <class Resource>
void serves_containers(Resource &resource) {
    using entry = std::pair<const int, int>;
    std::vector<aligned, tide::allocator<aligned, Resource>> vector(resource);
    std::deque<int, tide::allocator<int, Resource>> deque(resource);
    std::map<int, int, std::less<>, tide::allocator<entry, Resource>> map(resource);
    std::unordered_map<int, int, std::hash<int>, std::equal_to<>, tide::allocator<entry, Resource>>
        table(resource);
    for (int i = 0; i < 300; i++) {
        vector.push_back({i});
        deque.push_front(i);
        map[i] = table[i] = i * i;
    }
    auto copy = map;
    map.erase(map.begin(), map.find(200));
    EXPECT(is_aligned(vector.data()) && vector[299].value == 299 && deque.back() == 0);
    EXPECT(copy.at(7) == 49 && map.size() == 100 && table.at(20) == 400);
    EXPECT(copy.get_allocator() == vector.get_allocator());
    EXPECT(resource.usage().used >= 300 * sizeof(aligned));
#if TIDE_HAS_PMR
    std::pmr::vector<std::pmr::string> words(&resource);
    for (size_t i = 0; i < 200; i++) words.emplace_back(i, 'x');
    EXPECT(words[150].size() == 150 && words[150].get_allocator().resource() == &resource);
    EXPECT(!resource.is_equal(*std::pmr::new_delete_resource()));
#endif
}

void containers() {
    const tide::options options{"containers", 4 * MIB};
    tide::arena arena(options);
    tide::double_frame frames(options);
    tide::double_stack stack(options);
    tide::class_pool classes(options);
    tide::buddy buddy(options);
    serves_containers(arena);
    serves_containers(frames);
    serves_containers(stack.low());
    serves_containers(stack.high());
    serves_containers(classes);
    serves_containers(buddy);
    EXPECT(classes.usage().used == 0 && buddy.usage().used == 0);

    tide::pool first({}, 32, 16);
    tide::shared_pool second({"second"}, 32);
    {
        std::list<int, tide::allocator<int, tide::pool>> one({1, 2}, first), two({3}, second);
        one.swap(two);
        two = one;
        EXPECT(first.usage().used == 32 && second.usage().used == 32 && two.front() == 3);
    }
    EXPECT(first.usage().used == 0 && second.usage().used == 0);
    EXPECT(!first.try_allocate(33, 8) && !first.try_allocate(8, 32) && !first.try_allocate(8, 3));
}

void destructors_run_on_rewind() {
    struct parent {
        explicit parent(tide::arena &arena) : child(arena.create<noisy>('c')), home(arena) {}
        ~parent() {
            events += child->name == 'c' ? 'p' : '!';
            home.create<noisy>('l');
        }
        noisy *child;
        tide::arena &home;
    };
    events.clear();
    {
        tide::arena arena;
        arena.create<noisy>('a');
        {
            tide::scope scope(arena);
            arena.create<noisy>('b');
            arena.create<parent>(arena);
            EXPECT(is_aligned(arena.create<aligned>(7)));
        }
        EXPECT(events == "plcb");
    }
    EXPECT(events == "plcba");

    events.clear();
    {
        tide::double_frame frames;
        frames.current().create<noisy>('1');
        frames.swap().create<noisy>('2');
        EXPECT(events.empty());
        frames.swap().create<noisy>('3');
        EXPECT(events == "1");
    }
    EXPECT(events == "132");
}

struct left {
    virtual ~left() = default;
    long padding = 0;
};
struct right {
    virtual ~right() = default;
};
struct both : left, right {
    noisy member{'m'};
};

void smart_pointers() {
    tide::class_pool pool;
    events.clear();
    {
        tide::unique_ptr<right, tide::class_pool> base = tide::make_unique<both>(pool);
        auto number = tide::make_unique<const int>(pool, 5);
        std::shared_ptr<noisy> shared = tide::allocate_shared<noisy>(pool, 's');
        EXPECT(*number == 5 && pool.usage().used > sizeof(both) + sizeof(int));
    }
    EXPECT(events == "sm" && pool.usage().used == 0);
}

struct shape : tide::pooled<shape> {
    explicit shape([[maybe_unused]] bool fails = false) {
#if __cpp_exceptions
        if (fails) throw 1;
#endif
    }
    virtual ~shape() = default;
    long sides[3] = {};
};
struct larger : shape {
    using shape::shape;
    char more[500] = {};
};
struct alignas(128) stricter : shape {
    using shape::shape;
};
struct alignas(64) particle : tide::pooled<particle> {
    static tide::options pool_options() { return {"particles", 2 * 64}; }
};

void mixin() {
    std::vector<shape *> shapes;
    for (int i = 0; i < 1000; i++) {
        stricter *strict = new stricter;
        EXPECT(is_aligned(strict));
        shapes.insert(shapes.end(), {new shape, new larger, strict, new (std::nothrow) shape});
    }
    EXPECT(shape::pool_usage().used == 2000 * sizeof(shape));
    std::thread([&] {
        for (shape *each : shapes) delete each;
    }).join();
    delete[] new shape[3];
    EXPECT(shape::pool_usage().used == 0);

    auto first = std::make_unique<particle>(), second = std::make_unique<particle>();
    EXPECT(is_aligned(first.get()) && is_aligned(second.get()));
    EXPECT(!new (std::nothrow) particle);
}

void handles() {
    tide::compacting_heap heap({"assets", MIB});
    tide::handle gap = heap.allocate(1000), text = heap.allocate(6, 1);
    strcpy(heap.pin<char[]>(text).get(), "hello");
    heap.deallocate(gap);
    {
        auto pinned = heap.pin<const char[]>(text);
        while (heap.step(100)) {}
        EXPECT(pinned[1] == 'e' && heap.usage().held > 1000);
    }
    while (heap.step(100)) {}
    EXPECT(heap.usage().held == 8 && strcmp(heap.pin<char>(text).get(), "hello") == 0);
    EXPECT(!heap.pin(gap) && !heap.pin({}) && !heap.try_allocate(2 * MIB));
}

#if __cpp_exceptions
template <class Exception, class Call>
bool throws(Call call) {
    try {
        call();
    } catch (const Exception &) {
        return true;
    }
    return false;
}
#define EXPECT_THROWS(Exception, ...) EXPECT(throws<Exception>([&] { (void)(__VA_ARGS__); }))
#define EXPECT_FAILS(...) EXPECT_THROWS(std::bad_alloc, __VA_ARGS__)
#else
#define EXPECT_FAILS(...) EXPECT(!(__VA_ARGS__))
#endif

void failures() {
    char buffer[16];
    tide::arena arena({"tiny", buffer, sizeof buffer});
    events.clear();
    // The object fits, but the record of its destructor does not.
    EXPECT_FAILS(arena.create<noisy>('n'));
    EXPECT(events == "n");
    EXPECT_FAILS(arena.create<std::array<char, 17>>());
    EXPECT_FAILS(tide::make_unique<std::array<char, 17>>(arena));
    const tide::options small{"adopted", 64};
    tide::compacting_heap heap(tide::adopt, tide_compacting_create(&small));
    EXPECT_FAILS(heap.allocate(65));
#if __cpp_exceptions
    EXPECT_FAILS(arena.allocate(17));
    EXPECT_FAILS(arena.allocate(1, opaque_size(3)));
    EXPECT_FAILS(tide::allocator<long, tide::arena>(arena).allocate(SIZE_MAX / 8 + 2));
    EXPECT_THROWS(std::invalid_argument, tide::buddy({"no size"}));
    tide::class_pool pool;
    EXPECT_THROWS(int, tide::make_unique<shape>(pool, true));
    EXPECT_THROWS(int, new shape(true));
    EXPECT_THROWS(int, new (std::nothrow) shape(true));
    EXPECT_THROWS(int, new larger(true));
    EXPECT_THROWS(int, new (std::nothrow) stricter(true));
    EXPECT(pool.usage().used == 0 && shape::pool_usage().used == 0);
#endif
    EXPECT(*arena.create<char>('k') == 'k');
}

} // namespace

int main() {
    containers();
    destructors_run_on_rewind();
    smart_pointers();
    mixin();
    handles();
    failures();
    CHECK_HEAP();
}
