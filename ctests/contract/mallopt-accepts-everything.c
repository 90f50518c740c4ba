/* Programs treat a refusal as fatal, so every parameter is accepted, and none breaks the heap. */
#include "check.h"

#include <limits.h>

int main(void)
{
    static const int values[] = {0, 1, 64, 1 << 20, INT_MAX, -1};
    for (int parameter = -10; parameter <= 5; parameter++)
        for (size_t i = 0; i < COUNT(values); i++) {
            CHECK(mallopt(parameter, values[i]) == 1, "mallopt(%d, %d) refused", parameter, values[i]);
            churn();
        }
    CHECK_HEAP();
    return 0;
}
