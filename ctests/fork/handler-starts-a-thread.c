/* A child handler that runs before ours restarts a worker, as libraries do. That worker is already
 * allocating when our handler runs, and must keep its heap and its locks to itself. */
#include "check.h"

#include <stdatomic.h>

enum { FORKS = 30, BLOCKS = 64, ROUNDS = 200 };

static atomic_bool stop;
static atomic_int rounds;
static pthread_t restarted;

static void fill_and_check(int mark)
{
    void *block[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        block[i] = memset(filled(48), mark, 48);
    churn();
    for (int i = 0; i < BLOCKS; i++) {
        CHECK(all_bytes(opaque(block[i]), 48, mark), "a block has two owners");
        free(block[i]);
    }
}

static void *work(void *mark)
{
    for (; !stop; rounds++)
        fill_and_check((int)(intptr_t)mark);
    return NULL;
}

static void await_rounds(int count)
{
    for (rounds = 0; rounds < count;)
        usleep(100);
}

static void restart_worker(void)
{
    restarted = spawn(work, (void *)1);
    await_rounds(1);
}

static void register_handler(int argc, char **argv)
{
    (void)argc, (void)argv;
    CHECK(pthread_atfork(NULL, NULL, restart_worker) == 0, "pthread_atfork failed");
}
BEFORE_CONSTRUCTORS(register_handler);

static void check_child(void)
{
    /* More threads than the parent had, so that every heap on offer is taken. */
    pthread_t later[] = {spawn(work, (void *)2), spawn(work, (void *)3), spawn(work, (void *)4)};
    fill_and_check(5);
    await_rounds(ROUNDS);
    stop = true;
    join(restarted);
    for (size_t i = 0; i < COUNT(later); i++)
        join(later[i]);
    CHECK_HEAP();
}

int main(void)
{
    pthread_t worker = spawn(work, (void *)6);
    for (int i = 0; i < FORKS; i++) {
        pid_t child = fork();
        if (child == 0) {
            check_child();
            _exit(0);
        }
        reap(child);
    }
    stop = true;
    join(worker);
    return 0;
}
