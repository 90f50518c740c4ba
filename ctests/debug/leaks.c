// Leaks, and blocks that only look like leaks. `@NAME` marks a line that the report must name.
#include "check.h"

#include <dlfcn.h>
#include <semaphore.h>

#define APART __attribute__((noinline))

struct node {
    struct node *next;
    char text[40];
};

APART static void lose(size_t size)
{
    opaque(malloc(size)); // @lose
}

APART static void lose_list(bool circular)
{
    struct node *last = opaque(calloc(1, sizeof *last)), *head = last;
    for (int i = 0; i < 8; i++) {
        struct node *node = opaque(calloc(1, sizeof *node));
        node->next = head, head = node;
    }
    struct node *first = opaque(malloc(sizeof *first)); // @head
    first->next = head;
    last->next = circular ? first : NULL;
}

static void *lose_on_thread(void *unused) { return lose(333), unused; }

static void *volatile global, *volatile interior;
static __thread void *volatile per_thread;
static sem_t ready;

// The only pointer is in a register or on the stack of a thread that takes no signals.
static void *hold_forever(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    void *block = malloc(500);
    per_thread = malloc(600);
    sem_post(&ready);
    for (;;)
        pause(), block = opaque(block);
    return unused;
}

// The only pointer keeps moving between two ends of the address space.
static void *juggle(void *unused)
{
    static void *volatile low;
    void *volatile *high = pointer_table(1);
    low = malloc(700);
    sem_post(&ready);
    for (;;)
        *high = low, low = NULL, low = *high, *high = NULL;
    return unused;
}

static void keep_in_odd_places(void)
{
    global = malloc(0);
    interior = (char *)malloc(100) + 50;
    per_thread = malloc(200);
    pointer_table(1000)[900] = malloc(300);
    // A reachable block with a page that cannot be read, and a pointer beyond it.
    static void **volatile guarded;
    guarded = aligned_alloc(page_size(), 2 * page_size());
    guarded[page_size() / sizeof(void *)] = malloc(400);
    CHECK(mprotect(guarded, page_size(), PROT_NONE) == 0, "mprotect failed");
    sem_init(&ready, 0, 0);
    spawn(hold_forever, NULL), spawn(juggle, NULL);
    sem_wait(&ready), sem_wait(&ready);
}

static void use_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    void (*run)(void);
    *(void **)&run = dlsym(plugin, "run");
    run();
    dlclose(plugin);
}

static void use_checkpoints(void)
{
    lose(111);
    size_t checkpoint = tide_checkpoint();
    free(opaque(malloc(50)));
    global = malloc(60);
    CHECK(tide_leaks_since(checkpoint) == 0, "an earlier, freed or reachable block counted");
    lose(222), lose(222);
    CHECK(tide_leaks_since(checkpoint) == 2, "the two lost blocks were not found");
    CHECK(tide_leaks_since(tide_checkpoint()) == 0, "a new checkpoint is not clean");
}

static void *lose_after_main(void *main_thread)
{
    join(*(pthread_t *)main_thread);
    lose(777);
    exit(0);
}

static void exit_now(int signal) { exit(signal == SIGALRM ? 0 : 1); }

int main(int argc, char **argv)
{
    if (argument_is(argc, argv, 1, "one")) {
        lose(number_argument(argc, argv, 2));
    } else if (argument_is(argc, argv, 1, "list") || argument_is(argc, argv, 1, "cycle")) {
        lose_list(argument_is(argc, argv, 1, "cycle"));
    } else if (argument_is(argc, argv, 1, "empty")) {
        // Each lies at the very end of its slot, next to the start of a less aligned one.
        for (size_t alignment = 32; alignment <= 64; alignment *= 2)
            for (int i = 0; i < 50; i++)
                opaque(aligned_alloc(alignment, 0)), opaque(malloc(alignment - 16));
    } else if (argument_is(argc, argv, 1, "thread")) {
        on_new_thread(lose_on_thread, NULL);
    } else if (argument_is(argc, argv, 1, "after-main")) {
        static pthread_t main_thread;
        main_thread = pthread_self();
        spawn(lose_after_main, &main_thread), pthread_exit(NULL);
    } else if (argument_is(argc, argv, 1, "reachable")) {
        keep_in_odd_places();
        return argc > 2 ? (int)number_argument(argc, argv, 2) : 0;
    } else if (argument_is(argc, argv, 1, "plugins")) {
        use_plugin(argv[2]), use_plugin(argv[3]);
    } else if (argument_is(argc, argv, 1, "family")) {
        pid_t child = fork();
        if (child == 0)
            lose(444), exit(0);
        reap(child);
        if ((child = fork()) == 0)
            execl(argv[0], argv[0], "one", "555", NULL), _exit(1);
        reap(child);
    } else if (argument_is(argc, argv, 1, "checkpoints")) {
        use_checkpoints();
    } else if (argument_is(argc, argv, 1, "untracked")) {
        CHECK(tide_leaks_since(tide_checkpoint()) == -1, "a verdict without tracking");
    } else if (argument_is(argc, argv, 1, "exit-in-handler")) {
        // With a second thread, locks are taken by an atomic exchange.
        if (argc > 2)
            on_new_thread(churn_on_thread, NULL);
        signal(SIGALRM, exit_now);
        ualarm(3000, 0);
        for (;;)
            free(opaque(malloc(40)));
    } else {
        lose(666), _exit(0);
    }
}
