# For add_subdirectory and FetchContent: builds the libraries with cargo. To install, use scripts/install.

cmake_minimum_required(VERSION 3.18...3.25)
project(tidemalloc LANGUAGES C)

include(cmake/tidemalloc-targets.cmake)

find_program(TIDEMALLOC_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin"
  NO_CMAKE_FIND_ROOT_PATH DOC "The cargo that builds tidemalloc")
if(NOT TIDEMALLOC_CARGO OR NOT EXISTS "${TIDEMALLOC_CARGO}")
  message(FATAL_ERROR "tidemalloc: cargo was not found. Install Rust 1.94 or later with rustup, set "
    "TIDEMALLOC_CARGO to cargo's path, or use an installed copy through find_package(tidemalloc).")
endif()

set(environment "CARGO=${TIDEMALLOC_CARGO}" "CARGO_TARGET_DIR=${PROJECT_BINARY_DIR}/cargo")
set(TIDEMALLOC_CARGO_TARGET "" CACHE STRING "The Rust target triple, when cross-compiling")
if(TIDEMALLOC_CARGO_TARGET)
  string(MAKE_C_IDENTIFIER "${TIDEMALLOC_CARGO_TARGET}" triple)
  string(TOUPPER "${triple}" triple)
  string(REGEX REPLACE "objcopy$" "" binutils "${CMAKE_OBJCOPY}")
  list(APPEND environment "CARGO_BUILD_TARGET=${TIDEMALLOC_CARGO_TARGET}"
    "CARGO_TARGET_${triple}_LINKER=${CMAKE_C_COMPILER}" "CROSS_COMPILE=${binutils}")
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "tidemalloc: to cross-compile, set TIDEMALLOC_CARGO_TARGET to a Rust target "
    "such as aarch64-unknown-linux-gnu.")
endif()

# It runs on every build, since only cargo knows what is stale.
set(lib "${PROJECT_BINARY_DIR}/lib")
add_custom_target(tidemalloc-libraries ALL
  COMMAND "${CMAKE_COMMAND}" -E env ${environment} "${PROJECT_SOURCE_DIR}/scripts/build-libraries" "${lib}"
  BYPRODUCTS "${lib}/libtidemalloc.so.0" "${lib}/libtidemalloc.a" "${lib}/libtidemalloc-api.a"
  COMMENT "Building tidemalloc"
  VERBATIM)

_tidemalloc_add_targets("${lib}" "${PROJECT_SOURCE_DIR}/include" GLOBAL)
add_dependencies(tidemalloc::shared tidemalloc-libraries)
add_dependencies(tidemalloc::static tidemalloc-libraries)
