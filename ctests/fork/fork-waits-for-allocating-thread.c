/* fork waits for locks that other threads hold while they allocate: a mutex taken
 * by an early prepare handler, and libc's list of streams. The allocator must let
 * those threads finish even though a fork has begun. */
#include "check.h"

#include <semaphore.h>

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t holding;

static void lock_library(void) { pthread_mutex_lock(&library_lock); }
static void unlock_library(void) { pthread_mutex_unlock(&library_lock); }

static void register_early(int argc, char **argv)
{
    (void)argc, (void)argv;
    CHECK(pthread_atfork(lock_library, unlock_library, unlock_library) == 0,
          "pthread_atfork failed");
}
BEFORE_CONSTRUCTORS(register_early);

static void allocate_once_fork_waits(void)
{
    sem_post(&holding);
    usleep(100000);
    churn();
}

static void *hold_mutex(void *argument)
{
    lock_library();
    allocate_once_fork_waits();
    unlock_library();
    return argument;
}

static ssize_t stream_write(void *cookie, const char *data, size_t size)
{
    (void)cookie, (void)data;
    allocate_once_fork_waits();
    return size;
}

/* Flushing all streams holds the list lock across the write callback. */
static void *hold_stream_list(void *argument)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = stream_write});
    CHECK(stream && fputc('x', stream) == 'x', "cannot set up the stream");
    fflush(NULL);
    fclose(stream);
    return argument;
}

int main(int argc, char **argv)
{
    sem_init(&holding, 0, 0);
    pthread_t thread = spawn(argument_is(argc, argv, 1, "mutex") ? hold_mutex : hold_stream_list, NULL);
    sem_wait(&holding);
    pid_t child = fork();
    if (child == 0) {
        churn();
        _exit(0);
    }
    reap(child);
    join(thread);
    return 0;
}
