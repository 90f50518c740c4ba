/* Passes a pointer to the second byte of a live block. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    misuse((char *)play(ALLOCATES, allocate_step, NULL) + 1);
}
