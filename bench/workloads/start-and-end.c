/* start-and-end COUNT: runs `echo`, which allocates a little, COUNT times. This launcher is linked
 * statically: the preloaded allocator serves only its children. */
#define LAUNCHER
#include "workload.h"

#include <spawn.h>
#include <sys/wait.h>

int main(int, char **argv) {
    char *command[] = {"/bin/echo", NULL};
    for (size_t count = number_argument(argv, 1); count > 0; count--) {
        pid_t child;
        int status;
        CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}
