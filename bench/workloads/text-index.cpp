// text-index DOCUMENTS SEGMENTS: two threads each build inverted indexes of DOCUMENTS, whose posting
// lists grow as words arrive. A finished one is packed into exact-size strings, and the newest four stay.
#include "workload.h"

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

size_t documents, segments;

uint64_t build(size_t thread) {
    uint64_t random = thread + 1, sum = 0;
    std::deque<std::vector<std::string>> packed;
    for (size_t segment = 0; segment < segments; segment++) {
        std::unordered_map<std::string, std::vector<uint32_t>> postings;
        for (uint32_t document = 0; document < documents; document++) {
            for (size_t words = random_size(&random, 16, 256); words > 0; words--) {
                postings["body.lowercased:" + std::to_string(random_size(&random, 1, 1 << 17))].push_back(document);
            }
        }
        auto &lists = packed.emplace_back();
        for (const auto &[word, list] : postings) {
            CHECK(list.front() <= list.back() && list.back() < documents);
            lists.emplace_back(reinterpret_cast<const char *>(list.data()), list.size() * sizeof list[0]);
            sum += word.size() + lists.back().size();
        }
        if (packed.size() > 4) packed.pop_front();
    }
    return sum;
}

}  // namespace

int main(int, char **argv) {
    documents = number_argument(argv, 1);
    segments = number_argument(argv, 2);
    print_result(run_threads(2, build));
}
