/* Passes the address of a local array. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    _Alignas(16) char local[64] = "";
    misuse(local + 16);
}
