# Every way of linking, built with each target. The version is old on purpose: before 3.17, link
# options do not pass through static libraries.
cmake_minimum_required(VERSION 3.14)
project(routes LANGUAGES C CXX)

if(ROUTE STREQUAL "subdirectory")
  add_subdirectory("${SOURCE}" tidemalloc)
elseif(ROUTE STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(tidemalloc GIT_REPOSITORY "${SOURCE}" GIT_TAG main)
  FetchContent_MakeAvailable(tidemalloc)
else()
  find_package(tidemalloc ${WANTED} REQUIRED)
  find_package(tidemalloc REQUIRED) # A second request must do no harm.
endif()

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O1 -pthread -Wall -Wextra -Werror)
add_link_options(-pthread LINKER:--as-needed LINKER:--gc-sections)

# Defines NAME-shared or NAME-static. The flags serve for both compiling and linking.
function(program name source)
  add_executable(${name}-${kind} ${source})
  target_link_libraries(${name}-${kind} PRIVATE tidemalloc::${kind})
  target_compile_options(${name}-${kind} PRIVATE ${ARGN})
  target_link_options(${name}-${kind} PRIVATE ${ARGN})
endfunction()

foreach(kind shared static)
  program(silent silent.c)
  program(lto silent.c -flto)
  program(busy busy.cpp)
  program(busy-lto busy.cpp -flto)
  program(asan busy.cpp -fsanitize=address)
  program(tsan busy.cpp -fsanitize=thread)

  program(static-runtime busy.cpp)
  target_link_options(static-runtime-${kind} PRIVATE -static-libstdc++)

  add_library(middle-${kind} STATIC middle.c)
  target_link_libraries(middle-${kind} PRIVATE tidemalloc::${kind})
  add_executable(through-archive-${kind} silent.c)
  target_link_libraries(through-archive-${kind} PRIVATE middle-${kind})

  foreach(scope PRIVATE PUBLIC)
    add_library(library-${scope}-${kind} SHARED library.cpp)
    target_link_libraries(library-${scope}-${kind} ${scope} tidemalloc::${kind})
    add_executable(${scope}-${kind} caller.c)
    target_link_libraries(${scope}-${kind} PRIVATE library-${scope}-${kind})
  endforeach()
endforeach()

set(kind static)
program(all-silent silent.c -static)
program(all-pie silent.c -fPIE)
target_link_options(all-pie-static PRIVATE -static-pie)
program(all-busy busy.cpp -static)
