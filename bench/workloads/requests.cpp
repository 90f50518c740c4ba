// requests THREADS COUNT: each request parses into a tree, renders it into a growing string and drops
// both. One in 64 is a hundred times as big, and each thread remembers its latest replies.
#include "workload.h"

#include <memory>
#include <string>
#include <vector>

namespace {

struct Node {
    std::string text;
    std::vector<std::unique_ptr<Node>> children;
};

size_t count;

std::unique_ptr<Node> parse(size_t nodes, uint64_t *random) {
    auto node = std::make_unique<Node>();
    node->text.assign(random_size(random, 4, 128), 'x');
    for (size_t left = nodes - 1; left > 0;) {
        size_t part = 1 + random_below(random, left) / 2;
        node->children.push_back(parse(part, random));
        left -= part;
    }
    return node;
}

void render(const Node &node, std::string &out) {
    CHECK(node.text.back() == 'x');
    out += '<' + node.text + '>';
    for (const auto &child : node.children) render(*child, out);
}

uint64_t serve(size_t thread) {
    uint64_t random = thread + 1, sum = 0;
    std::vector<std::string> recent(64);
    for (size_t request = 0; request < count; request++) {
        size_t nodes = random_size(&random, 16, 256) * (random_below(&random, 64) ? 1 : 100);
        std::string reply;
        render(*parse(nodes, &random), reply);
        sum += reply.size();
        recent[request % recent.size()] = std::move(reply);
    }
    return sum;
}

}  // namespace

int main(int, char **argv) {
    count = number_argument(argv, 2);
    print_result(run_threads(number_argument(argv, 1), serve));
}
