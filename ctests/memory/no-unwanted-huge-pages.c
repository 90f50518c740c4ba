/* Where huge pages are set to `always`, a fault or khugepaged fills any range not marked against
 * it. So a small heap, and the range around each survivor of a burst, must carry that mark.
 * Arguments: block size, MiB in the burst. */
#include "check.h"

/* Whether the kernel may put a huge page under `block`. */
static bool may_turn_huge(const void *block)
{
    static char text[1 << 20];
    size_t length = 0;
    int file = open("/proc/self/smaps", O_RDONLY);
    for (ssize_t part; (part = read(file, text + length, sizeof text - 1 - length)) > 0;)
        length += part;
    close(file);
    text[length] = 0;

    uintptr_t frame = (uintptr_t)block & -(2 * MIB);
    for (char *entry = text, *flags; (flags = strstr(entry, "VmFlags:"));) {
        char *dash, *line_end = strchr(flags, '\n');
        uintptr_t start = strtoull(entry, &dash, 16), end = strtoull(dash + 1, NULL, 16);
        if (start <= (uintptr_t)block && (uintptr_t)block < end)
            return start <= frame && frame + 2 * MIB <= end && !memmem(flags, line_end - flags, " nh", 3);
        entry = line_end + 1;
    }
    FAIL("%p is in no mapping", block);
}

int main(int argc, char **argv)
{
    size_t size = number_argument(argc, argv, 1), count = number_argument(argc, argv, 2) * MIB / size;
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        SKIP("this kernel has no transparent huge pages");
    void **block = pointer_table(count);
    for (size_t i = 0; i < count; i++)
        block[i] = filled(size);
    size_t stride = count / 32 + 2;
    for (size_t i = 0; i < count; i++)
        if (i % stride)
            free(block[i]);
    for (size_t i = 0; i < count; i += stride)
        CHECK(!may_turn_huge(block[i]), "the range around %p may be refilled", block[i]);
    return 0;
}
