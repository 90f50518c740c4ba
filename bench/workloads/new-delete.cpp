// new-delete COUNT: objects of four types come from `new` and go to sized `delete`.
#include "workload.h"

template <size_t Size> struct Object {
    Object() { stamp(bytes, Size); }
    char bytes[Size];
};

template <size_t Size> static uint64_t batch() {
    Object<Size> *objects[16];
    uint64_t sum = 0;
    for (auto &object : objects) object = new Object<Size>;
    for (auto *object : objects) {
        sum += stamped_size(object);
        delete object;
    }
    return sum;
}

int main(int, char **argv) {
    uint64_t sum = 0;
    for (size_t rounds = number_argument(argv, 1) / 64; rounds > 0; rounds--) {
        sum += batch<24>() + batch<48>() + batch<104>() + batch<320>();
    }
    print_result(sum);
}
