// aged-lists NODES ROUNDS: a table of NODES records loses a random half of them. Lists are then
// built in the holes, walked and dropped, while the table keeps turning over.
#include "workload.h"

#include <array>
#include <list>
#include <memory>
#include <vector>

using Payload = std::array<uint64_t, 4>;
using Record = std::array<uint64_t, 6>; // As big as a list node.

int main(int, char **argv) {
    const size_t nodes = number_argument(argv, 1), rounds = number_argument(argv, 2);
    uint64_t random = 1, sum = 0;
    std::vector<std::unique_ptr<Record>> table(nodes);
    for (auto &record : table) record = std::make_unique<Record>();

    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < nodes; i++) {
            auto &record = table[random_below(&random, nodes)];
            record = random_below(&random, 2) ? nullptr : std::make_unique<Record>(Record{i});
        }
        std::array<std::list<Payload>, 4> lists;
        const uint64_t length = nodes / 2 / lists.size();
        for (auto &list : lists) {
            for (uint64_t i = 0; i < length; i++) list.push_back({i});
        }
        for (int walk = 0; walk < 8; walk++) {
            for (const auto &list : lists) {
                uint64_t total = 0;
                for (const auto &payload : list) total += payload[0];
                CHECK(total == length * (length - 1) / 2);
                sum += total;
            }
        }
    }
    for (const auto &record : table) sum += record ? (*record)[0] : 0;
    print_result(sum);
}
