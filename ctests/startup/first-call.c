/* The process's first allocation comes before our constructor, from the place that the argument
 * names: the loader, or a libc function that holds a lock which setting ourselves up might want. */
#include "check.h"

#include <dlfcn.h>
#include <link.h>
#include <locale.h>
#include <time.h>

static void nothing(void) {}

static int allocate_in_callback(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)module, (void)size, (void)data;
    churn();
    return 0;
}

/* libc allocates for keys from the 33rd on, so ours will make it call us back. */
static void use_many_keys(void)
{
    pthread_key_t key;
    for (int i = 0; i < 40; i++)
        CHECK(pthread_key_create(&key, NULL) == 0, "pthread_key_create failed");
    CHECK(pthread_setspecific(key, &key) == 0, "pthread_setspecific failed");
    CHECK(pthread_getspecific(key) == &key, "the key lost its value");
}

static void call_first(int argc, char **argv)
{
#define FROM(name) if (argument_is(argc, argv, 1, name))
    FROM("malloc") churn();
    else FROM("free") free(opaque(NULL));
    else FROM("calloc") free(calloc(1, MIB));
    else FROM("realloc") free(realloc(opaque(NULL), 5000));
    else FROM("valloc") free(valloc(1));
    else FROM("mallinfo2") mallinfo2();
    else FROM("malloc_trim") malloc_trim(0);
    else FROM("dlopen") CHECK(dlopen("libm.so.6", RTLD_NOW), "%s", dlerror());
    else FROM("dlsym") CHECK(!dlsym(RTLD_DEFAULT, "no such symbol"), "dlsym found it");
    else FROM("dl_iterate_phdr") dl_iterate_phdr(allocate_in_callback, NULL);
    else FROM("pthread_atfork") for (int i = 0; i < 100; i++) pthread_atfork(nothing, nothing, nothing);
    else FROM("atexit") for (int i = 0; i < 100; i++) atexit(nothing);
    else FROM("pthread_setspecific") use_many_keys();
    else FROM("pthread_create") on_new_thread(churn_on_thread, NULL);
    else FROM("setenv") setenv("NAME", "value", 1);
    else FROM("fopen") fclose(fopen("/dev/null", "r"));
    else FROM("tzset") tzset();
    else FROM("setlocale") setlocale(LC_ALL, "C.UTF-8");
    else FAIL("unknown place: %s", argv[1]);
}
BEFORE_CONSTRUCTORS(call_first);

int main(void)
{
    churn();
    /* Thread exit and fork still work, however the first call arrived. */
    size_t before = tide_committed();
    for (int i = 0; i < 300; i++)
        on_new_thread(churn_on_thread, NULL);
    malloc_trim(0);
    CHECK_AT_MOST(tide_committed() - before, MIB, "left by exited threads");
    pid_t child = fork();
    churn();
    CHECK_HEAP();
    if (child != 0)
        reap(child);
    return 0;
}
