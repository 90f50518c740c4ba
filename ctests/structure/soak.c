/* Threads free each other's blocks, exit, are replaced and fork, all against the shadow model.
 * Resident memory must stay flat. Arguments: seconds, threads. */
#include "model.h"

#include <time.h>

enum { SAMPLES = 20, OPERATIONS_PER_THREAD = 50000, MOST_THREADS = 1024 };

static atomic_bool stop;
static atomic_ulong operations, forks;

/* Slots that a vanished thread was changing stay busy in the child, which leaves them alone. */
static void check_in_child(uint64_t seed)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(300);
        for (int i = 0; i < 2000; i++)
            random_operation(&seed, 100);
        CHECK_HEAP();
        _exit(0);
    }
    reap(child);
    forks++;
}

static void *work(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    unsigned long done = 0;
    for (; done < OPERATIONS_PER_THREAD && !stop; done++)
        random_operation(&seed, 100);
    operations += done;
    return NULL;
}

static void *replace_workers(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    while (!stop) {
        pthread_t worker = spawn(work, (void *)next_random(&seed));
        if (next_random(&seed) % 4 == 0)
            check_in_child(seed);
        join(worker);
    }
    return NULL;
}

static long mean(const long *samples, int count)
{
    long sum = 0;
    for (int i = 0; i < count; i++)
        sum += samples[i];
    return sum / count;
}

/* Resident memory swings from moment to moment, so one reading would say little. */
static long mean_resident_over(size_t milliseconds)
{
    long readings[10];
    size_t pause = milliseconds / COUNT(readings);
    for (size_t i = 0; i < COUNT(readings); i++) {
        nanosleep(&(struct timespec){pause / 1000, pause % 1000 * 1000000}, NULL);
        readings[i] = resident_bytes();
    }
    return mean(readings, COUNT(readings));
}

int main(int argc, char **argv)
{
    size_t seconds = number_argument(argc, argv, 1), thread_count = number_argument(argc, argv, 2);
    CHECK(seconds > 0 && thread_count > 0 && thread_count <= MOST_THREADS,
          "needs at least 1 second, and 1 to %d threads", MOST_THREADS);
    alarm(seconds + 300);
    pthread_t thread[MOST_THREADS];
    for (size_t i = 0; i < thread_count; i++)
        thread[i] = spawn(replace_workers, (void *)i);

    while (operations < thread_count * OPERATIONS_PER_THREAD) /* Until the heap has filled. */
        usleep(10000);
    long resident[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        resident[i] = mean_resident_over(seconds * 1000 / SAMPLES);
        say(1, "%3d%%: %ld KiB resident, %lu operations, %lu forks", (i + 1) * 100 / SAMPLES,
            resident[i] / 1024, (unsigned long)operations, (unsigned long)forks);
    }
    stop = true;
    for (size_t i = 0; i < thread_count; i++)
        join(thread[i]);
    CHECK(forks > 0, "the run was too short to fork");
    for (Slot *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->block)
            empty_slot(slot);
    CHECK_HEAP();

    malloc_trim(0);
    CHECK_AT_MOST(tide_committed(), 2 * MIB, "committed once everything is freed");

    /* Within seconds the heap is still learning how many free pages these threads need. */
    if (seconds < 60) {
        say(1, "too short to judge whether resident memory is flat");
        return 0;
    }
    /* The first quarter is warm-up. The margin covers the random swing of the live bytes. */
    int quarter = SAMPLES / 4;
    long early = mean(resident + quarter, quarter), late = mean(resident + 3 * quarter, quarter);
    CHECK_AT_MOST(late, early + early / 10 + 8 * MIB, "resident in the last quarter");
    return 0;
}
