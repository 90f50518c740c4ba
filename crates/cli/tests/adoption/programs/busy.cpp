// Passes blocks between threads, libc and the C++ runtime, then says whose malloc served them.
// "overflow" writes past a block, for a checker to catch; "refuse" expects std::bad_alloc.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <tidemalloc.h>

// Every pairing, since a checker that sees only some of the forms reports false mismatches.
template <class Type> static void use_each_form() {
    Type *volatile block;
    delete (block = new Type);
    delete[] (block = new Type[3]);
    delete (block = new (std::nothrow) Type);
    delete[] (block = new (std::nothrow) Type[3]);
    operator delete(block = static_cast<Type *>(operator new(1)));
    free(block = static_cast<Type *>(reallocarray(calloc(1, 1), 2, sizeof(Type))));
    free(block = static_cast<Type *>(aligned_alloc(64, 64)));
}

struct alignas(64) Wide {
    std::string text;
};

int main(int count, char **arguments) {
    const std::string mode = count > 1 ? arguments[1] : "";
    std::vector<std::unique_ptr<std::string>> texts;
    std::thread([&] {
        for (size_t size = 1; size < 1000000; size *= 3) texts.emplace_back(new std::string(size, 'x'));
    }).join();
    for (const auto &text : texts) {
        char *volatile copy = strdup(text->c_str());
        if (*text != copy) return 1;
        if (mode == "overflow") static_cast<volatile char *>(copy)[text->size() + 1] = 0;
        free(copy);
    }
    use_each_form<int>();
    use_each_form<Wide>();
    if (mode == "refuse") {
        try {
            void *volatile block = operator new(size_t{1} << 62);
            return block ? 2 : 3;
        } catch (const std::bad_alloc &) {
        }
    }
    puts(tide_is_active() ? "active" : "inactive");
}
