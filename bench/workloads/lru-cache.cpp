// lru-cache MIB LOOKUPS: four threads share a sharded cache of strings that holds MIB. A miss inserts
// a value and evicts the oldest ones, whichever thread made them.
#include "workload.h"

#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

namespace {

constexpr size_t SHARDS = 32;

struct Shard {
    using Entries = std::list<std::pair<size_t, std::string>>;
    std::mutex lock;
    Entries entries;
    std::unordered_map<size_t, Entries::iterator> index;
    size_t bytes = 0;
};

Shard shards[SHARDS];
size_t capacity, lookups;

uint64_t look_up(size_t thread) {
    uint64_t random = thread + 1, sum = 0;
    for (size_t done = 0; done < lookups; done++) {
        size_t key = random_size(&random, 1024, 1 << 24);
        uint64_t seed = key;
        size_t size = random_size(&seed, 32, 8 * KIB);
        Shard &shard = shards[key % SHARDS];
        std::lock_guard<std::mutex> held(shard.lock);
        auto [found, is_new] = shard.index.try_emplace(key);
        if (is_new) {
            found->second = shard.entries.emplace(shard.entries.begin(), key, std::string(size, char(key)));
            shard.bytes += size;
        }
        shard.entries.splice(shard.entries.begin(), shard.entries, found->second);
        std::string reply = found->second->second;
        CHECK(reply.size() == size && reply.back() == char(key));
        sum += reply.size();
        for (; shard.bytes > capacity / SHARDS; shard.entries.pop_back()) {
            shard.bytes -= shard.entries.back().second.size();
            shard.index.erase(shard.entries.back().first);
        }
    }
    return sum;
}

}  // namespace

int main(int, char **argv) {
    capacity = number_argument(argv, 1) * MIB;
    lookups = number_argument(argv, 2);
    print_result(run_threads(4, look_up));
}
