# cmake -B build -DCMAKE_PREFIX_PATH=/where/tidemalloc/is/installed && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(word-count LANGUAGES CXX)

find_package(tidemalloc 0.1 REQUIRED)

add_executable(word-count word-count.cpp)
target_compile_features(word-count PRIVATE cxx_std_17)
target_link_libraries(word-count PRIVATE tidemalloc::shared) # or tidemalloc::static
