// documents COUNT VISITS: a thread for each visit, four at a time. It edits the lines of one of COUNT
// documents, adds to that document's bounded undo history, and renders it.
#include "workload.h"

#include <deque>
#include <string>
#include <vector>

namespace {

constexpr size_t VISITORS = 4, EDITS = 400, HISTORY = 1000;

struct Document {
    std::vector<std::string> lines;
    std::deque<std::string> history;
};

std::vector<Document> documents;
size_t wave;

uint64_t visit(size_t visitor) {
    uint64_t random = wave * VISITORS + visitor + 1;
    random_below(&random, 1);
    Document &document = documents[random_below(&random, documents.size() / VISITORS) * VISITORS + visitor];
    if (document.lines.empty()) document.lines.resize(random_size(&random, 64, 4096), std::string(40, 'l'));
    for (size_t edit = 0; edit < EDITS; edit++) {
        std::string &line = document.lines[random_below(&random, document.lines.size())];
        document.history.push_back(std::move(line));
        line = std::string(random_size(&random, 16, random_below(&random, 20) ? 256 : 8 * KIB), 'l');
        if (document.history.size() > HISTORY) document.history.pop_front();
    }
    std::string page;
    for (const std::string &line : document.lines) page += "<p>" + line + "</p>";
    CHECK(page[3] == 'l' && document.history.front().back() == 'l');
    return page.size();
}

}  // namespace

int main(int, char **argv) {
    documents.resize(number_argument(argv, 1));
    uint64_t sum = 0;
    for (size_t visits = number_argument(argv, 2); wave < visits / VISITORS; wave++) sum += run_threads(VISITORS, visit);
    print_result(sum);
}
