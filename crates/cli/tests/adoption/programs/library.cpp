// A library that links tidemalloc privately, and trades blocks with its caller and with libc.

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include <tidemalloc.h>

extern "C" void free_sized(void *, size_t) __attribute__((weak));

extern "C" char *library_trade(char *text) {
    std::vector<std::string> copies(2000, std::string(1000, 'x') + text);
    if (free_sized) {
        free_sized(text, strlen(text) + 1);
    } else {
        free(text);
    }
    free(strdup(copies.back().c_str()));
    return strcpy(static_cast<char *>(malloc(16)), tide_is_active() ? "active" : "inactive");
}
