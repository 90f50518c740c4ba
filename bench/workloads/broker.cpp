// broker MESSAGES BACKLOG: four threads publish to eight shared topics, each message to a few of them.
// A topic keeps its last BACKLOG messages, and whoever drops the last reference frees one.
#include "workload.h"

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace {

constexpr size_t TOPICS = 8, BATCH = 32;

struct Message {
    std::map<int, std::string> headers;
    std::vector<char> body;
};

struct Topic {
    std::mutex lock;
    std::deque<std::shared_ptr<const Message>> backlog;
};

Topic topics[TOPICS];
size_t messages, backlog;

std::shared_ptr<const Message> compose(uint64_t *random) {
    auto message = std::make_shared<Message>();
    for (int header = int(random_below(random, 5)); header >= 0; header--) {
        message->headers[header].assign(random_size(random, 8, 128), 'h');
    }
    message->body.assign(random_size(random, 64, random_below(random, 50) ? 8 * KIB : 256 * KIB), 'b');
    return message;
}

uint64_t publish(size_t thread) {
    uint64_t random = thread + 1, sum = 0;
    for (size_t sent = 0; sent < messages; sent += BATCH) {
        std::vector<std::shared_ptr<const Message>> batch, expired;
        for (size_t i = 0; i < BATCH; i++) sum += batch.emplace_back(compose(&random))->body.size();
        for (size_t copies = 1 + random_below(&random, 3); copies > 0; copies--) {
            Topic &topic = topics[random_below(&random, TOPICS)];
            std::lock_guard<std::mutex> held(topic.lock);
            topic.backlog.insert(topic.backlog.end(), batch.begin(), batch.end());
            for (; topic.backlog.size() > backlog; topic.backlog.pop_front()) {
                expired.push_back(std::move(topic.backlog.front()));
            }
        }
        for (const auto &message : expired) CHECK(message->body.back() == 'b' && message->headers.at(0).back() == 'h');
    }
    return sum;
}

}  // namespace

int main(int, char **argv) {
    messages = number_argument(argv, 1);
    backlog = number_argument(argv, 2);
    print_result(run_threads(4, publish));
}
