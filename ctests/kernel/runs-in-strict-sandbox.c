/* Sandboxed programs must stay single-threaded to enter a namespace, and then allow only the
 * system calls that glibc's allocator needs, plus the clock. The allocator must start no thread
 * and make no other call, also when threads contend. The argument is the number of extra threads. */
#include "check.h"

#include <sys/syscall.h>

/* From the kernel's ABI; musl's compiler wrapper has no <linux/...> headers. */
typedef struct {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t operand;
} Instruction;
enum { LOAD_WORD = 0x20, JUMP_IF_EQUAL = 0x15, RETURN = 0x06, FILTER_MODE = 2 };
enum { TRAP = 0x00030000, PERMIT = 0x7fff0000 };

#define ALLOW(name) {JUMP_IF_EQUAL, 0, 1, SYS_##name}, {RETURN, 0, 0, PERMIT}

static pthread_barrier_t step;

static void on_forbidden_call(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number, (void)context;
    FAIL("forbidden system call %d", info->si_syscall);
}

static void enter_sandbox(void)
{
    static const Instruction rules[] = {
        {LOAD_WORD, 0, 0, 0}, /* The call's number. */
        ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
        ALLOW(futex), ALLOW(clock_gettime), ALLOW(write), ALLOW(exit_group),
        {RETURN, 0, 0, TRAP},
    };
    struct {
        unsigned short length;
        const Instruction *rules;
    } filter = {COUNT(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, FILTER_MODE, &filter) == 0,
          "cannot install the filter");
}

static void work_in_sandbox(void)
{
    pthread_barrier_wait(&step);
    enter_sandbox();
    for (size_t size = 16; size <= 16 * KIB; size *= 4)
        free_chain(filled_chain(size, 24 * MIB));
    for (int i = 0; i < 200; i++)
        churn();
    void *large = realloc(filled(8 * MIB), 1024 * MIB);
    CHECK(large, "realloc failed");
    free(large);
    malloc_trim(0);
    pthread_barrier_wait(&step);
}

static void *work(void *argument)
{
    work_in_sandbox();
    pthread_barrier_wait(&step); /* For ever: a thread's exit needs calls of libc's own. */
    return argument;
}

int main(int argc, char **argv)
{
    size_t extra_threads = number_argument(argc, argv, 1);
    churn(); /* Start-up work may happen before the sandbox closes. */
    CHECK(proc_number("/proc/self/status", "Threads:") == 1, "the allocator started a thread");
    struct sigaction action = {.sa_sigaction = on_forbidden_call, .sa_flags = SA_SIGINFO};
    sigaction(SIGSYS, &action, NULL);
    pthread_barrier_init(&step, NULL, extra_threads + 1);
    for (size_t i = 0; i < extra_threads; i++)
        spawn(work, NULL);
    work_in_sandbox();
    return 0; /* The allocator's exit hooks run under the filter too. */
}
