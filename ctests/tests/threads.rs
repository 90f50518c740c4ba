//! Threads starting, ending and crowding each other.

use tidemalloc_ctests::cases;

cases! {
    allocation_in_the_last_destructor_round: "threads/allocate-in-key-destructor.c", needs Native;
    the_smallest_stack: "threads/smallest-stack.c";
    thousands_of_short_threads: "threads/short-threads.c", needs Native;
    crowded_cores: "threads/crowded-cores.c";
    cursors_and_caches_are_taken_safely: "threads/taken-while-stopped.c", needs Native,
        with ["signal 1", "nap 2", "vfork 3"];
    large_blocks_are_shared: "threads/large-blocks-are-shared.c", needs Native,
        with ["4", "64"];
    leased_blocks: "threads/leased-blocks.c", needs Native;
    medium_batches: "threads/medium-batches.c", needs Native,
        with ["1 1100", "1 131071", "3 4096", "8 20000"];
    growth_under_a_limit: "threads/growth-under-a-limit.c", needs Native;
    producer_and_consumer: "threads/producer-and-consumer.c", needs Native,
        with ["64", "1000", "8000", "262144"];
}
