// A game's frame loop, with an allocator for each lifetime.
//   c++ -std=c++17 frame-loop.cpp -ltidemalloc
#include <cstdio>
#include <list>
#include <memory>
#include <vector>

#include <tidemalloc.hpp>

// Lives for a while, and is deleted singly: `new` and `delete` use a pool.
struct spark : tide::pooled<spark> {
    spark(float start, float initial_speed) : height(start), speed(initial_speed) {}
    float height, speed;
};

template <class T>
using arena_vector = std::vector<T, tide::allocator<T, tide::arena>>;

int main() {
    // The level's data at one end, and what is needed only while it loads at the other.
    tide::double_stack level({"level", 1 << 20});
    arena_vector<float> launch_speeds(level.low());
    {
        tide::scope loading(level.high());
        arena_vector<int> file({30, 45, 60, 50}, level.high());
        launch_speeds.assign(file.begin(), file.end());
    }

    // What a frame builds can still be read in the next one.
    tide::double_frame frames({"frames", 1 << 20});
    tide::class_pool nodes({"nodes"});
    using spark_pointer = std::unique_ptr<spark>;
    std::list<spark_pointer, tide::allocator<spark_pointer, tide::class_pool>> sparks(nodes);
    const arena_vector<float> *last_heights = nullptr;

    for (std::size_t frame = 0; frame < 240; frame++) {
        tide::arena &arena = frames.swap();
        sparks.push_back(std::make_unique<spark>(0, launch_speeds[frame % launch_speeds.size()]));
        sparks.remove_if([](const spark_pointer &each) { return each->height < 0; });

        auto *heights = arena.create<arena_vector<float>>(arena);
        heights->reserve(sparks.size());
        for (spark_pointer &each : sparks) heights->push_back(each->height += --each->speed);

        if (frame % 60 == 59)
            std::printf("frame %zu: %zu sparks, %zu in the frame before, %zu bytes of frame data\n",
                        frame, heights->size(), last_heights->size(), frames.usage().used);
        last_heights = heights;
    }
}
