/* Passes an address that no process can have, as an uninitialised variable might hold. */
#include "misuse.h"

int main(int argc, char **argv)
{
    set_up(argc, argv);
    misuse((void *)0xdeadbeefdeadbee0);
}
