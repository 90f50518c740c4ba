/* Prints the library's version. */
#include "check.h"

int main(void)
{
    say(1, "%s", tide_version());
    return 0;
}
