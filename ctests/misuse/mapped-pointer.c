/* Passes the start of a mapping that the program made itself, next to large blocks. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    play(ALLOCATES, allocate_step, NULL);
    misuse(pointer_table(MIB));
}
