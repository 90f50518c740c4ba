/* What the programs that each make one mistake share. Their arguments are the block size, the
 * function that is misused, and three letters that say which thread allocates the block, which
 * frees it if that is part of the story, and which makes the mistake: `m` for the main thread,
 * `h` for a helper that stays alive, `x` for one that has exited by the time of the next step. */
#ifndef TIDEMALLOC_MISUSE_H
#define TIDEMALLOC_MISUSE_H

#include "check.h"

#include <semaphore.h>

typedef void *Step(void *);
enum Role { ALLOCATES, FREES, ERRS };

static size_t block_size;
static const char *function, *cast;
static sem_t asked, answered;
static Step *errand;
static void *parcel;

static void *help(void *argument)
{
    for (;;) {
        sem_wait(&asked);
        parcel = errand(parcel);
        sem_post(&answered);
    }
    return argument;
}

static inline void set_up(int argc, char **argv)
{
    CHECK(argc == 4 && strlen(argv[3]) == 3, "usage: SIZE FUNCTION THREADS");
    block_size = number_argument(argc, argv, 1);
    function = argv[2];
    cast = argv[3];
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    /* Starting a thread allocates, and must not take the freed address: do it now. */
    spawn(help, NULL);
    on_new_thread(churn_on_thread, NULL);
}

static inline void *play(enum Role role, Step *step, void *argument)
{
    if (cast[role] == 'm')
        return step(argument);
    if (cast[role] == 'x')
        return on_new_thread(step, argument);
    errand = step;
    parcel = argument;
    sem_post(&asked);
    sem_wait(&answered);
    return parcel;
}

/* A block between two live ones. */
static inline void *allocate_step(void *unused)
{
    (void)unused;
    filled(block_size);
    void *block = filled(block_size);
    filled(block_size);
    return block;
}

static inline void *free_step(void *block)
{
    free(block);
    return NULL;
}

static inline void *misuse_step(void *pointer)
{
    if (strcmp(function, "realloc") == 0)
        return realloc(pointer, block_size);
    if (strcmp(function, "malloc_usable_size") == 0)
        return (void *)malloc_usable_size(pointer);
    if (strcmp(function, "free_sized") == 0)
        free_sized(pointer, block_size);
    else
        free(pointer);
    return NULL;
}

/* Prints the address that the message must name, then passes it to the function. */
__attribute__((noreturn)) static inline void misuse(void *pointer)
{
    say(1, "%p", pointer);
    play(ERRS, misuse_step, opaque(pointer));
    FAIL("the mistake went unnoticed");
}

#endif
