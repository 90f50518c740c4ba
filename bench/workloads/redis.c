/* redis MIB: starts a redis-server limited to MIB on loopback, and overfills it three times with
 * values of other sizes, so that each filling evicts the last. This client is linked statically:
 * the preloaded allocator serves only the server. */
#define LAUNCHER
#include "workload.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { PIPELINE = 256, LARGEST = 16384 };

static FILE *requests, *replies;
static char value[LARGEST], reply[LARGEST + 2];

static struct sockaddr_in free_address(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(probe, (struct sockaddr *)&address, length) == 0);
    CHECK(getsockname(probe, (struct sockaddr *)&address, &length) == 0);
    close(probe);
    return address;
}

static pid_t start_server(struct sockaddr_in address, size_t limit) {
    char port[8], bytes[24];
    snprintf(port, sizeof port, "%u", ntohs(address.sin_port));
    snprintf(bytes, sizeof bytes, "%zu", limit);
    pid_t server = fork();
    CHECK(server >= 0);
    if (server > 0) return server;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--loglevel", "warning",
           "--maxmemory", bytes, "--maxmemory-policy", "allkeys-random", NULL);
    CHECK(!"redis-server starts");
}

/* Reads a bulk reply into `reply`, and returns its length, or -1 for none. */
static long read_bulk(void) {
    CHECK(fgets(reply, sizeof reply, replies) && reply[0] == '$');
    long length = atol(reply + 1);
    CHECK(length < 0 || (length < LARGEST && fread(reply, (size_t)length + 2, 1, replies) == 1));
    if (length >= 0) reply[length] = 0;
    return length;
}

static long read_info(const char *section, const char *field) {
    fprintf(requests, "INFO %s\r\n", section);
    fflush(requests);
    CHECK(read_bulk() > 0 && strstr(reply, field));
    return atol(strstr(reply, field) + strlen(field));
}

static void connect_to(struct sockaddr_in address, pid_t server) {
    int connection, on = 1;
    for (;;) {
        connection = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0) break;
        close(connection);
        CHECK(waitpid(server, NULL, WNOHANG) == 0);
        usleep(500);
    }
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    requests = fdopen(connection, "w");
    replies = fdopen(connection, "r");
    static char buffer[64 * KIB];
    setvbuf(requests, buffer, _IOFBF, sizeof buffer);
    /* Another server could have taken the port first, and must not be written to. */
    CHECK(read_info("server", "process_id:") == server);
}

/* Sets a pipeline's worth of keys and reads the last back, unless it is evicted already. */
static size_t set_batch(size_t first_key, size_t low, size_t high, uint64_t *random) {
    size_t bytes = 0, size = 0, last_key = first_key + PIPELINE - 1;
    for (size_t key = first_key; key <= last_key; key++) {
        size = random_size(random, low, high);
        memset(value, 'a' + (int)(key % 26), size);
        fprintf(requests, "*3\r\n$3\r\nSET\r\n$12\r\nkey:%08zu\r\n$%zu\r\n", key, size);
        fwrite(value, size, 1, requests);
        fputs("\r\n", requests);
        bytes += size + 64;
    }
    fprintf(requests, "GET key:%08zu\r\n", last_key);
    fflush(requests);
    for (size_t i = 0; i < PIPELINE; i++) CHECK(fgets(reply, sizeof reply, replies) && strcmp(reply, "+OK\r\n") == 0);
    long length = read_bulk();
    CHECK(length < 0 || ((size_t)length == size && memcmp(reply, value, size) == 0));
    return bytes;
}

int main(int, char **argv) {
    static const size_t sizes[][2] = {{64, 512}, {2 * KIB, LARGEST}, {256, 2 * KIB}};
    size_t limit = number_argument(argv, 1) * MIB, keys = 0;
    struct sockaddr_in address = free_address();
    pid_t server = start_server(address, limit);
    connect_to(address, server);

    uint64_t random = 1;
    for (size_t filling = 0; filling < 3; filling++) {
        for (size_t bytes = 0; bytes < limit + limit / 2; keys += PIPELINE) {
            bytes += set_batch(keys, sizes[filling][0], sizes[filling][1], &random);
        }
    }
    CHECK(read_info("stats", "evicted_keys:") > 0 && read_info("stats", "keyspace_hits:") > 0);
    fputs("SHUTDOWN NOSAVE\r\n", requests);
    fflush(requests);
    int status;
    CHECK(waitpid(server, &status, 0) == server && status == 0);
    print_result(keys);
}
