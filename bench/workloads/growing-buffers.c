/* growing-buffers MIB ROUNDS: six buffers are appended to side by side, each growing by a half
 * through `realloc` when it is full, until they hold between MIB / 2 and MIB. */
#include "workload.h"

enum { BUFFERS = 6, CHUNK = 4096 };

struct buffer {
    unsigned char *bytes;
    size_t length, capacity, goal;
};

static void append(struct buffer *buffer) {
    if (buffer->length + CHUNK > buffer->capacity) {
        buffer->capacity += buffer->capacity / 2 + CHUNK;
        buffer->bytes = realloc(buffer->bytes, buffer->capacity);
        CHECK(buffer->bytes);
    }
    memset(buffer->bytes + buffer->length, (unsigned char)(buffer->length / CHUNK), CHUNK);
    buffer->length += CHUNK;
}

int main(int, char **argv) {
    size_t most = number_argument(argv, 1) * MIB;
    uint64_t random = 1, sum = 0;
    for (size_t rounds = number_argument(argv, 2); rounds > 0; rounds--) {
        struct buffer buffers[BUFFERS] = {0};
        for (size_t i = 0; i < BUFFERS; i++) buffers[i].goal = random_size(&random, most / 2, most);
        for (size_t length = 0; length < most; length += CHUNK) {
            for (size_t i = 0; i < BUFFERS; i++) {
                if (length < buffers[i].goal) append(&buffers[i]);
            }
        }
        for (struct buffer *buffer = buffers; buffer < buffers + BUFFERS; buffer++) {
            for (size_t at = 0; at < buffer->length; at += CHUNK) CHECK(buffer->bytes[at] == (unsigned char)(at / CHUNK));
            sum += buffer->length;
            free(buffer->bytes);
        }
    }
    print_result(sum);
}
