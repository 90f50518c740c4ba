/* Owners allocate, resize and free blocks of every size, while the main thread takes their cursors
 * and caches by trimming, and frees some of their blocks. No block may be damaged or given out twice.
 * Arguments: how the owners stop, and a seed.
 *   signal  in a handler, at whatever instruction a timer finds them
 *   nap     between calls, or when preempted
 *   vfork   as for a signal, but in a child, so that the thread's clock stands still while its heap is busy */
#include "check.h"

#include <stdatomic.h>
#include <sys/time.h>
#include <time.h>

enum { GENERATIONS = 8, STOPS = 500, NAPPERS = 3, HELD = 48 };

typedef struct {
    uint64_t size, stamp;
} Header;

typedef struct {
    uint64_t seed;
    bool naps;
    atomic_int stops;
    Header *held[HELD];
} Owner;

static _Atomic(Header *) traded[16];
static atomic_int working;
static Owner *timed;
static uint64_t timer_seed;

/* A few words, not all, so that most stops fall inside the allocator. */
static uint64_t *last_word(Header *block) { return (uint64_t *)block + block->size / 8 - 1; }

static Header *stamped(Header *block, size_t size, uint64_t *seed)
{
    CHECK(block, "no block of %zu bytes", size);
    block->size = size;
    *last_word(block) = block->stamp = next_random(seed) | 1;
    return block;
}

static Header *checked(Header *block)
{
    CHECK(!block || (block->stamp && block->stamp == *last_word(block)), "a block was damaged");
    return block;
}

/* Mostly a few sizes, so that cursors and caches come back soon after they are taken. */
static size_t random_size(uint64_t *seed)
{
    static const size_t usual[] = {16, 48, 112, 256, 640, 1024, 1500, 3000, 9000};
    uint64_t bits = next_random(seed);
    if (bits % 256 != 0)
        return usual[(bits >> 8) % COUNT(usual)];
    return 16 + (bits >> 16) % ((size_t)64 << (bits >> 8) % 13);
}

static void act(Owner *owner)
{
    uint64_t *seed = &owner->seed, bits = next_random(seed);
    size_t size = random_size(seed);
    Header **slot = &owner->held[(bits >> 8) % HELD], *block = checked(*slot);
    switch (bits % 16) {
    case 0:
        *slot = atomic_exchange(&traded[(bits >> 32) % COUNT(traded)], block);
        break;
    case 1 ... 2: {
        uint64_t stamp = block ? block->stamp : 0;
        block = realloc(block, size);
        CHECK(!stamp || block->stamp == stamp, "realloc lost the contents");
        *slot = stamped(block, size, seed);
        break;
    }
    case 3 ... 9: /* A temporary, which often leaves its slab empty. */
        free(checked(stamped(malloc(size), size, seed)));
        break;
    case 10 ... 12:
        free(block);
        *slot = NULL;
        break;
    default:
        *slot = stamped(malloc(size), size, seed);
        CHECK(*slot != block, "a live block was given out");
        free(checked(block));
    }
}

/* It must end by itself, since the thread may hold a lock that the trim waits for. */
static void stop(Owner *owner)
{
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    owner->stops++;
}

static void set_timer(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static void on_alarm(int signal_number)
{
    (void)signal_number;
    int error = errno;
    stop(timed);
    set_timer(50 + next_random(&timer_seed) % 200);
    errno = error;
}

static void mask_alarm(int how)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

static void work(Owner *owner)
{
    if (!owner->naps) {
        timed = owner;
        mask_alarm(SIG_UNBLOCK);
        set_timer(50);
    }
    while (owner->stops < STOPS) {
        act(owner);
        if (owner->naps && next_random(&owner->seed) % 512 == 0)
            stop(owner);
    }
    mask_alarm(SIG_BLOCK);
}

static void *own(void *owner)
{
    work(owner);
    working--;
    return NULL;
}

static void *own_through_child(void *owner)
{
    churn();
    pid_t child = vfork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* A failed run must leave nothing behind. */
        work(owner);
        _exit(0);
    }
    reap(child);
    working--;
    return NULL;
}

int main(int argc, char **argv)
{
    bool naps = argument_is(argc, argv, 1, "nap");
    void *(*run)(void *) = argument_is(argc, argv, 1, "vfork") ? own_through_child : own;
    uint64_t seed = timer_seed = number_argument(argc, argv, 2);
    mask_alarm(SIG_BLOCK);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);

    /* Each generation adopts the last one's heaps and blocks. */
    static Owner owners[NAPPERS];
    int count = naps ? NAPPERS : 1;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        pthread_t threads[NAPPERS];
        working = count;
        for (int i = 0; i < count; i++) {
            owners[i].seed = next_random(&seed);
            owners[i].naps = naps;
            owners[i].stops = 0;
            threads[i] = spawn(run, &owners[i]);
        }
        while (working) {
            malloc_trim(0);
            size_t size = random_size(&seed);
            Header *gift = stamped(malloc(size), size, &seed);
            free(checked(atomic_exchange(&traded[next_random(&seed) % COUNT(traded)], gift)));
            /* On one core this lets the owners run, and then preempts them. */
            nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
        }
        for (int i = 0; i < count; i++)
            join(threads[i]);
        CHECK_HEAP();
    }
    return 0;
}
