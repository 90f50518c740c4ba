// arenas PATTERN CALLS [pmr]: containers on our arena and pools, or with `pmr` on the standard
// library's. The patterns of arenas.c run here on the standard library's alone.
#include "arena-patterns.h"

#include <list>
#include <map>
#include <memory_resource>
#include <string_view>
#include <tidemalloc.hpp>
#include <unordered_map>
#include <vector>

namespace {

// A buffer that holds a whole frame is its best case: it never goes to the heap.
alignas(64) char frame_buffer[MIB];
std::pmr::monotonic_buffer_resource monotonic(frame_buffer, sizeof frame_buffer);
std::pmr::unsynchronized_pool_resource pools;

inline void *from_monotonic(size_t size) { return monotonic.allocate(size, 8); }
void release_monotonic() { monotonic.release(); }
inline void *from_pools(size_t size) { return pools.allocate(size, 8); }
inline void to_pools(void *block, size_t size) { pools.deallocate(block, size, 8); }

template <class Allocator, class T>
using rebound = typename std::allocator_traits<Allocator>::template rebind_alloc<T>;

// Each request builds a list of short vectors, which are dropped together.
template <class Allocator, class Drop>
[[gnu::noinline]] uint64_t requests(size_t calls, Allocator allocator, Drop drop_all) {
    using row = std::vector<uint64_t, rebound<Allocator, uint64_t>>;
    uint64_t sum = 0;
    for (size_t request = 0; request < calls / 1000; request++) {
        {
            std::list<row, rebound<Allocator, row>> rows(allocator);
            for (size_t i = 0; i < 250; i++) {
                row values(allocator);
                for (size_t j = 0; j < 4; j++) values.push_back(i + j);
                rows.push_back(std::move(values));
            }
            for (const row &values : rows) sum += values.back();
        }
        drop_all();
    }
    return sum;
}

// A queue that grows to LIVE entries and drains.
template <class Allocator>
[[gnu::noinline]] uint64_t queue(size_t calls, Allocator allocator) {
    std::list<uint64_t, rebound<Allocator, uint64_t>> list(allocator);
    uint64_t sum = 0;
    for (size_t round = 0; round < calls / LIVE; round++) {
        for (size_t i = 0; i < LIVE; i++) list.push_back(i);
        for (; !list.empty(); list.pop_front()) sum += list.front();
    }
    return sum;
}

// A table of the LIVE newest requests, by their serial numbers.
template <class Table, class Allocator>
[[gnu::noinline]] uint64_t window(size_t calls, Allocator allocator) {
    Table table(allocator);
    uint64_t sum = 0;
    for (size_t i = 0; i < calls; i++) {
        table.emplace_hint(table.end(), i, i);
        if (i >= LIVE) sum += table.erase(i - LIVE);
    }
    return sum;
}

using entry = std::pair<const size_t, size_t>;
template <class Allocator>
using tree = std::map<size_t, size_t, std::less<size_t>, Allocator>;
template <class Allocator>
using hash_table = std::unordered_map<size_t, size_t, std::hash<size_t>, std::equal_to<size_t>, Allocator>;

[[gnu::noinline, gnu::hot]] uint64_t on_pmr(std::string_view pattern, size_t calls) {
    using allocator = std::pmr::polymorphic_allocator<entry>;
    if (pattern == "frames") return frames(calls, from_monotonic, release_monotonic);
    if (pattern == "batches") return batches(calls, from_pools, to_pools);
    if (pattern == "churn") return replace(calls, POOL_BLOCK, POOL_BLOCK, from_pools, to_pools);
    if (pattern == "classes") return replace(calls, 16, 128, from_pools, to_pools);
    if (pattern == "requests") return requests(calls, allocator(&monotonic), release_monotonic);
    if (pattern == "list") return queue(calls, allocator(&pools));
    if (pattern == "map") return window<tree<allocator>>(calls, allocator(&pools));
    CHECK(pattern == "unordered-map");
    return window<hash_table<allocator>>(calls, allocator(&pools));
}

[[gnu::noinline, gnu::hot]] uint64_t on_ours(std::string_view pattern, size_t calls) {
    using allocator = tide::allocator<entry, tide::class_pool>;
    tide::arena arena;
    tide::pool nodes({}, 24, 8);
    tide::class_pool classes;
    if (pattern == "requests")
        return requests(calls, tide::allocator<entry, tide::arena>(arena), [&] { arena.reset(); });
    if (pattern == "list") return queue(calls, tide::allocator<entry, tide::pool>(nodes));
    if (pattern == "map") return window<tree<allocator>>(calls, allocator(classes));
    CHECK(pattern == "unordered-map");
    return window<hash_table<allocator>>(calls, allocator(classes));
}

} // namespace

int main(int argc, char **argv) {
    size_t calls = number_argument(argv, 2);
    print_result(argc > 3 ? on_pmr(argv[1], calls) : on_ours(argv[1], calls));
}
