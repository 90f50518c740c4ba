// sorted-runs ROWS TABLES: a log-structured store. Each table of ROWS goes from a map into one flat
// run, and every four runs are merged into one, which is then dropped.
#include "workload.h"

#include <map>
#include <string>
#include <vector>

int main(int, char **argv) {
    size_t rows = number_argument(argv, 1), tables = number_argument(argv, 2);
    uint64_t random = 1, sum = 0;
    std::vector<std::string> runs;
    while (tables--) {
        std::map<std::string, std::string> table;
        for (size_t row = 0; row < rows; row++) {
            std::string key = "customer/orders/" + std::to_string(random_below(&random, 4 * rows));
            table[key].append(random_size(&random, 16, 512), key.back());
        }
        std::string &run = runs.emplace_back();
        for (const auto &[key, value] : table) {
            CHECK(value.front() == key.back() && value.back() == key.back());
            run += key + '=' + value;
        }
        if (runs.size() == 4) {
            std::string merged;
            for (const std::string &part : runs) merged += part;
            sum += merged.size() + (unsigned char)merged[merged.size() / 2];
            runs.clear();
        }
    }
    print_result(sum);
}
