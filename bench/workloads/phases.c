/* phases MIB TURNS: each phase holds MIB in blocks twice as big as the last one's, from 32 bytes to
 * 64 KiB, and turns them over TURNS times. One block in 64 outlives its phase. */
#include "workload.h"

enum { SURVIVE_ONE_IN = 64 };

int main(int, char **argv) {
    size_t bytes = number_argument(argv, 1) * MIB, turns = number_argument(argv, 2), kept = 0;
    void **blocks = map_table(bytes / 32 * sizeof *blocks);
    void **survivors = map_table(bytes / 32 * sizeof *survivors);
    uint64_t random = 1, sum = 0;
    for (size_t size = 32; size < 64 * KIB; size *= 2) {
        size_t count = bytes / (size + size / 2);
        for (size_t i = 0; i < count; i++) blocks[i] = take_filled(random_size(&random, size, 2 * size));
        for (size_t i = 0; i < count * turns; i++) {
            sum += give_back(blocks[i % count]);
            blocks[i % count] = take_filled(random_size(&random, size, 2 * size));
        }
        for (size_t i = 0; i < count; i++) {
            if (random_below(&random, SURVIVE_ONE_IN) == 0) {
                survivors[kept++] = blocks[i];
            } else {
                sum += give_back(blocks[i]);
            }
        }
    }
    print_result(sum + give_back_all(survivors, kept));
}
