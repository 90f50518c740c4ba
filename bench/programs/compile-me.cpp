// Input for the C++ compiler: ordinary use of the standard containers.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Entry {
    std::string name;
    std::shared_ptr<std::vector<int>> lines;
};

std::vector<Entry> make_index(const std::map<int, std::vector<std::string>> &text) {
    std::unordered_map<std::string, std::vector<int>> lines;
    for (const auto &[number, words] : text) {
        for (const auto &word : words) lines[word].push_back(number);
    }
    std::vector<Entry> index;
    for (auto &[word, found] : lines) index.push_back({word, std::make_shared<std::vector<int>>(std::move(found))});
    std::sort(index.begin(), index.end(), [](const Entry &a, const Entry &b) { return a.name < b.name; });
    return index;
}
