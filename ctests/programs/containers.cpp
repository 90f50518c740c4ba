// Something for g++ to compile: templates make it allocate heavily.
#include <iostream>
#include <map>
#include <string>
#include <vector>

int main()
{
    std::map<std::string, std::vector<int>> table;
    for (int i = 0; i < 100000; i++)
        table[std::to_string(i % 997)].push_back(i);
    std::cout << table.size() << ' ' << table["5"].back() << '\n';
}
