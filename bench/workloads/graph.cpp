// graph NODES ROUNDS: a graph of named nodes, some with many edges. Each round replaces a fifth of
// the nodes and searches the whole graph.
#include "workload.h"

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

struct Node {
    std::string name;
    std::vector<uint32_t> targets;
    std::set<uint32_t> labels;
};

using Graph = std::vector<std::unique_ptr<Node>>;

void replace(Graph &graph, size_t index, uint64_t *random) {
    auto node = std::make_unique<Node>();
    node->name.assign(random_size(random, 8, 256), 'n');
    for (size_t edges = random_size(random, 1, random_below(random, 64) ? 16 : 1024); edges > 0; edges--) {
        node->targets.push_back(uint32_t(random_below(random, graph.size())));
    }
    for (size_t labels = random_below(random, 6); labels > 0; labels--) {
        node->labels.insert(uint32_t(random_below(random, 100)));
    }
    graph[index] = std::move(node);
}

uint64_t search(const Graph &graph, uint32_t start) {
    std::unordered_map<uint32_t, uint32_t> depths{{start, 0}};
    uint64_t sum = 0;
    for (std::deque<uint32_t> queue{start}; !queue.empty(); queue.pop_front()) {
        const Node &node = *graph[queue.front()];
        uint32_t depth = depths[queue.front()];
        CHECK(node.name.back() == 'n');
        for (uint32_t label : node.labels) sum += label * depth;
        for (uint32_t target : node.targets) {
            if (depths.try_emplace(target, depth + 1).second) queue.push_back(target);
        }
    }
    return sum;
}

}  // namespace

int main(int, char **argv) {
    Graph graph(number_argument(argv, 1));
    uint64_t random = 1, sum = 0;
    for (size_t i = 0; i < graph.size(); i++) replace(graph, i, &random);
    for (size_t rounds = number_argument(argv, 2); rounds > 0; rounds--) {
        for (size_t i = 0; i < graph.size() / 5; i++) replace(graph, random_below(&random, graph.size()), &random);
        sum += search(graph, uint32_t(rounds));
    }
    print_result(sum);
}
