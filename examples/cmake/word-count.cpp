// Counts the distinct words of standard input. Linking is all it takes to run on tidemalloc;
// the header is here only to prove it.

#include <iostream>
#include <set>
#include <string>

#include <tidemalloc.h>

int main() {
    std::set<std::string> words;
    for (std::string word; std::cin >> word;) {
        words.insert(word);
    }
    std::cout << words.size() << " distinct words\n"
              << "tidemalloc " << tide_version() << " is " << (tide_is_active() ? "active" : "not active") << '\n';
}
