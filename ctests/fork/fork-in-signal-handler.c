/* A signal handler that has interrupted the allocator may fork. Parent and child both return to
 * the interrupted call, finish it and carry on. With the argument `threaded`, a second thread
 * exists, asleep. */
#include "check.h"

#include <sys/time.h>

enum { FORKS = 200 };

static volatile sig_atomic_t forks, in_child;

static void arm(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL); }

static void on_signal(int signal_number)
{
    (void)signal_number;
    int saved = errno;
    pid_t child = fork();
    if (child == 0) {
        in_child = true;
    } else {
        reap(child);
        if (++forks < FORKS)
            arm();
    }
    errno = saved;
}

static void *rest(void *argument)
{
    (void)argument;
    sleep_forever();
}

int main(int argc, char **argv)
{
    if (argument_is(argc, argv, 1, "threaded")) {
        sigset_t all, previous;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &previous);
        spawn(rest, NULL);
        pthread_sigmask(SIG_SETMASK, &previous, NULL);
    }
    signal(SIGALRM, on_signal);
    arm();
    while (forks < FORKS && !in_child) {
        churn();
        malloc_trim(0);
    }
    churn();
    CHECK_HEAP();
    return 0;
}
