/* buffer-pool PAGES QUERIES: four threads of a database share a cache of aligned pages. A query reads
 * some pages, copies rows into a context whose chunks double, sorts them, and drops the context. */
#include "workload.h"

enum { THREADS = 4, LOCKS = 64, MOST_CHUNKS = 16, FIRST_CHUNK = 8192 };

struct frame {
    size_t number;
    char *bytes;
};

struct context {
    char *chunks[MOST_CHUNKS];
    size_t count, size, used;
};

static struct frame *frames;
static pthread_mutex_t locks[LOCKS];
static size_t pages, queries;

static char *carve(struct context *context, size_t size) {
    if (context->used + size > context->size) {
        CHECK(context->count < MOST_CHUNKS);
        context->size = (size_t)FIRST_CHUNK << context->count;
        context->chunks[context->count] = malloc(context->size);
        CHECK(context->chunks[context->count++]);
        context->used = 0;
    }
    context->used += size;
    return context->chunks[context->count - 1] + context->used - size;
}

/* Index pages are half the size of the others. */
static void read_row(size_t number, char *row, size_t size) {
    struct frame *frame = &frames[number % pages];
    pthread_mutex_t *lock = &locks[number % pages % LOCKS];
    pthread_mutex_lock(lock);
    if (!frame->bytes || frame->number != number) {
        size_t bytes = number % 3 ? 16 * KIB : 8 * KIB;
        free(frame->bytes);
        *frame = (struct frame){number, aligned_alloc(512, bytes)};
        CHECK(frame->bytes);
        memset(frame->bytes, (int)(number % 100), bytes);
    }
    memcpy(row, frame->bytes + number % PAGE, size);
    pthread_mutex_unlock(lock);
}

static int by_first_byte(const void *one, const void *other) { return **(char *const *)one - **(char *const *)other; }

static uint64_t serve(size_t index) {
    uint64_t random = index + 1, sum = 0;
    for (size_t query = 0; query < queries; query++) {
        struct context context = {0};
        size_t count = random_size(&random, 1, random_below(&random, 32) ? 32 : 4096), number = 0;
        char **rows = NULL;
        for (size_t i = 0; i < count; i++) {
            if ((i & (i - 1)) == 0) CHECK((rows = realloc(rows, (2 * i + 1) * sizeof *rows)));
            if (i % 8 == 0) number = random_below(&random, 2 * pages);
            size_t size = random_size(&random, 32, KIB);
            read_row(number, rows[i] = carve(&context, size), size);
        }
        qsort(rows, count, sizeof *rows, by_first_byte);
        sum += (uint64_t)*rows[count / 2];
        free(rows);
        while (context.count > 0) free(context.chunks[--context.count]);
    }
    return sum;
}

int main(int, char **argv) {
    pages = number_argument(argv, 1);
    queries = number_argument(argv, 2);
    frames = map_table(pages * sizeof *frames);
    for (size_t i = 0; i < LOCKS; i++) pthread_mutex_init(&locks[i], NULL);
    print_result(run_threads(THREADS, serve));
}
