/* Passes the address of a static array, which lies just below the brk heap. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    static _Alignas(16) char global[64];
    misuse(global + 16);
}
