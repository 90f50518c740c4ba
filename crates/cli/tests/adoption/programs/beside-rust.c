#include <stdbool.h>
#include <stdio.h>

#include <tidemalloc.h>

bool other_survives_a_panic(void);

int main(void) {
    puts(tide_is_active() ? "active" : "inactive");
    return !other_survives_a_panic();
}
