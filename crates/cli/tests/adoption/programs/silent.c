// Names no allocation function, and tidemalloc only weakly, so nothing here makes a linker keep it.
// With an argument it then stays alive until its input closes.

#include <stdbool.h>
#include <stdio.h>

bool tide_is_active(void) __attribute__((weak));

int main(int count, char **arguments) {
    (void)arguments;
    puts(!tide_is_active ? "absent" : tide_is_active() ? "active" : "inactive");
    fflush(stdout);
    if (count > 1) getchar();
}
