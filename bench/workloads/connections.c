/* connections MOST EVENTS: an event loop whose connections swell to MOST and ebb to a tenth, four
 * times. Each has a record, a read buffer that grows and shrinks by `realloc`, and queued replies. */
#include "workload.h"

enum { WAVES = 4, QUEUED = 4 };

struct connection {
    void *input;
    void *replies[QUEUED];
    char peer[400];
};

static uint64_t hang_up(struct connection *connection) {
    uint64_t bytes = give_back(connection->input) + give_back_all(connection->replies, QUEUED);
    free(connection);
    return bytes;
}

static uint64_t serve(struct connection *connection, uint64_t *random) {
    size_t size = random_size(random, 256, random_below(random, 32) ? 4 * KIB : 512 * KIB);
    size_t before = connection->input ? stamped_size(connection->input) : 0;
    if (size > before || size < before / 4) {
        void *input = realloc(connection->input, size);
        CHECK(input);
        connection->input = stamp(memset(input, 'i', size), size);
    }
    void **reply = &connection->replies[random_below(random, QUEUED)];
    uint64_t bytes = give_back(*reply);
    *reply = random_below(random, 2) ? take_filled(random_size(random, 32, 8 * KIB)) : NULL;
    return bytes;
}

int main(int, char **argv) {
    size_t most = number_argument(argv, 1), events = number_argument(argv, 2), open = 0;
    struct connection **connections = map_table(most * sizeof *connections);
    uint64_t random = 1, sum = 0;
    for (size_t event = 0; event < events; event++) {
        size_t half = events / WAVES / 2, turn = event % (2 * half);
        size_t wanted = most / 10 + (most - most / 10) * (turn < half ? turn : 2 * half - turn) / half;
        while (open < wanted) CHECK((connections[open++] = calloc(1, sizeof **connections)));
        struct connection **chosen = &connections[random_below(&random, open)];
        sum += serve(*chosen, &random);
        if (open > wanted || random_below(&random, 16) == 0) {
            sum += hang_up(*chosen);
            *chosen = connections[--open];
        }
    }
    while (open) sum += hang_up(connections[--open]);
    print_result(sum);
}
