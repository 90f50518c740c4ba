/* Helpers for every test program, in C and C++. Including this file asserts, before main, that
 * malloc is ours; the harness defines CHECK_INACTIVE for plug-ins and for programs that are meant
 * to start on libc's allocator. Only the helpers that hand out blocks allocate. */
#ifndef TIDEMALLOC_CHECK_H
#define TIDEMALLOC_CHECK_H

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tidemalloc.h>

#ifndef __GLIBC__
/* We export these, but musl lacks them. Weak, so that a preloaded library can supply them. */
__attribute__((weak)) int malloc_trim(size_t pad);
__attribute__((weak)) void *pvalloc(size_t size);
struct mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
__attribute__((weak)) struct mallinfo2 mallinfo2(void);
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Writes a line to a descriptor without stdio's buffers, which come from the heap. */
__attribute__((format(printf, 2, 3))) static inline void say(int descriptor, const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    strcat(line, "\n");
    if (write(descriptor, line, strlen(line)) < 0)
        _exit(2);
}

#define FAIL(...) (say(2, "%s:%d:", __FILE__, __LINE__), say(2, __VA_ARGS__), _exit(1))
#define CHECK(ok, ...) ((ok) ? (void)0 : FAIL(__VA_ARGS__))
/* Ends a test that cannot apply on this system; the harness prints the reason. */
#define SKIP(...) (say(2, __VA_ARGS__), _exit(77))
#define CHECK_HEAP() CHECK(tide_verify(), "the heap's invariants do not hold")

#ifndef CHECK_INACTIVE
__attribute__((constructor)) static void check_that_malloc_is_ours(void)
{
    bool (*volatile is_active)(void) = tide_is_active; /* Null when a preload failed. */
    CHECK(is_active && is_active(), "malloc is not tidemalloc's");
}
#endif

/* Has glibc call `function(argc, argv)` before the constructor of any library, ours included. */
#define BEFORE_CONSTRUCTORS(function) \
    __attribute__((used, section(".preinit_array"))) static void (*const early)(int, char **) = function

/* Hide a value's origin, so that the compiler neither warns of nor exploits a deliberate mistake. */
static inline void *opaque(const void *pointer)
{
    __asm__ volatile("" : "+r"(pointer));
    return (void *)pointer;
}

static inline size_t opaque_size(size_t size)
{
    __asm__ volatile("" : "+r"(size));
    return size;
}

static inline size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static inline size_t number_argument(int argc, char **argv, int index)
{
    CHECK(index < argc, "argument %d is missing", index);
    char *end;
    size_t number = strtoull(argv[index], &end, 0);
    CHECK(end != argv[index] && !*end, "argument %d is not a number: %s", index, argv[index]);
    return number;
}

static inline bool argument_is(int argc, char **argv, int index, const char *word)
{
    CHECK(index < argc, "argument %d is missing", index);
    return strcmp(argv[index], word) == 0;
}

/* SplitMix64: any seed will do. */
static inline uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Blocks */

enum { FILL = 0x5a };

static inline void *filled(size_t size)
{
    void *block = malloc(size);
    CHECK(block, "malloc(%zu) failed", size);
    return memset(block, FILL, size);
}

static inline bool all_bytes(const void *block, size_t size, int value)
{
    const unsigned char *bytes = (const unsigned char *)block;
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* A batch from every size range, big enough to get past a per-thread cache. */
static inline void churn(void)
{
    static const size_t sizes[] = {24, 200, 1500, 9000, 70000, 300000};
    void *block[96];
    for (size_t i = 0; i < COUNT(block); i++) {
        block[i] = malloc(sizes[i % COUNT(sizes)]);
        CHECK(block[i], "malloc(%zu) failed", sizes[i % COUNT(sizes)]);
        memset(block[i], (int)i, 24);
    }
    for (size_t i = 0; i < COUNT(block); i++) {
        CHECK(all_bytes(block[i], 24, (int)i), "a live block was overwritten");
        free(block[i]);
    }
}

/* Takes blocks until malloc refuses or `most` bytes are out, chained through their first words. */
typedef struct {
    void *head;
    size_t bytes;
    int error; /* errno at the refusal, or 0. */
} Chain;

static inline Chain take_chain(size_t size, size_t most)
{
    Chain chain = {NULL, 0, 0};
    for (; chain.bytes < most; chain.bytes += size) {
        errno = 0;
        void **block = (void **)malloc(size);
        if (!block) {
            chain.error = errno;
            break;
        }
        memset(block, FILL, size);
        *block = chain.head;
        chain.head = block;
    }
    return chain;
}

static inline Chain filled_chain(size_t size, size_t bytes)
{
    Chain chain = take_chain(size, bytes);
    CHECK(chain.bytes >= bytes, "malloc(%zu) failed after %zu bytes", size, chain.bytes);
    return chain;
}

static inline void free_chain(Chain chain)
{
    for (void *next; chain.head; chain.head = next) {
        next = *(void **)chain.head;
        free(chain.head);
    }
}

/* A zeroed table outside the heap, already resident so that it does not disturb a measurement. */
static inline void **pointer_table(size_t count)
{
    void *table = mmap(NULL, count * sizeof(void *), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(table != MAP_FAILED, "cannot map a table of %zu pointers", count);
    return (void **)table;
}

/* Threads and processes */

static inline pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, argument);
    CHECK(error == 0, "pthread_create: %s", strerror(error));
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0, "pthread_join failed");
    return result;
}

static inline void *on_new_thread(void *(*run)(void *), void *argument)
{
    return join(spawn(run, argument));
}

static inline void *churn_on_thread(void *argument)
{
    churn();
    return argument;
}

__attribute__((noreturn)) static inline void sleep_forever(void)
{
    for (;;)
        pause();
}

/* Waits for a child, which must exit with 0. */
static inline void reap(pid_t child)
{
    int status;
    CHECK(child > 0, "fork: %s", strerror(errno));
    while (waitpid(child, &status, 0) != child)
        CHECK(errno == EINTR, "waitpid: %s", strerror(errno));
    CHECK(WIFEXITED(status), "a child died: %s", strsignal(WTERMSIG(status)));
    CHECK(WEXITSTATUS(status) == 0, "a child exited with %d", WEXITSTATUS(status));
}

/* The kernel's view. Sizes are signed, since growth can be negative. */

/* The number after `label` in a short file. */
static inline long proc_number(const char *path, const char *label)
{
    char text[4096] = "";
    int file = open(path, O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0, "cannot read %s", path);
    close(file);
    const char *line = strstr(text, label);
    CHECK(line, "%s has no %s", path, label);
    return atol(line + strlen(label));
}

/* Resident anonymous bytes. The rollup walks the page tables, where statm's counters lag. */
static inline long resident_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "Anonymous:") * 1024;
}

static inline long huge_page_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "AnonHugePages:") * 1024;
}

/* The high-water mark, which also sees peaks inside a call. */
static inline long peak_resident_bytes(void)
{
    return proc_number("/proc/self/status", "VmHWM:") * 1024;
}

static inline long page_faults(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0, "getrusage failed");
    return usage.ru_minflt;
}

/* For counting faults: one huge-page fault would hide 512 small ones. */
static inline void disable_huge_pages(void)
{
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0, "cannot turn huge pages off");
}

static inline bool in_brk_heap(const void *block)
{
    extern char end; /* Of the program's data, above which the break starts. */
    return (uintptr_t)block >= (uintptr_t)&end && (uintptr_t)block < (uintptr_t)sbrk(0);
}

/* What the allocator's own tables and a few threads' stacks may add to a heap of `bytes`. */
static inline size_t overhead_of(size_t bytes) { return bytes / 50 + 512 * KIB; }

#define CHECK_AT_MOST(bytes, limit, what) check_at_most((long)(bytes), (long)(limit), what)

static inline void check_at_most(long bytes, long limit, const char *what)
{
    say(1, "%s: %ld KiB, limit %ld KiB", what, bytes / 1024, limit / 1024);
    CHECK(bytes <= limit, "%s: %ld KiB is over the limit of %ld KiB", what, bytes / 1024, limit / 1024);
}

#endif
