# Defines tidemalloc::shared and tidemalloc::static, for find_package and add_subdirectory alike.

if(CMAKE_VERSION VERSION_LESS 3.18)
  message(FATAL_ERROR "tidemalloc needs CMake 3.18 or later")
endif()
cmake_policy(VERSION 3.18...3.25)

option(TIDEMALLOC_REPLACE_MALLOC
  "Replace malloc and operator new. When off, programs get only the tide_ functions." ON)

# Further arguments go to add_library.
function(_tidemalloc_add_targets lib include)
  set(shared "${lib}/libtidemalloc.so.0")
  set(full "${lib}/libtidemalloc.a")
  set(api "${lib}/libtidemalloc-api.a")
  set(system "-lpthread;-ldl")

  if(NOT TIDEMALLOC_REPLACE_MALLOC)
    foreach(target tidemalloc::shared tidemalloc::static)
      add_library(${target} INTERFACE IMPORTED ${ARGN})
      set_target_properties(${target} PROPERTIES
        INTERFACE_INCLUDE_DIRECTORIES "${include}"
        INTERFACE_LINK_LIBRARIES "-Wl,-u,tide_is_active;${api};${system}")
    endforeach()
    return()
  endif()

  # Our reference is weak, and so pulls nothing out of a static C++ runtime.
  set(bad_alloc "$<$<LINK_LANGUAGE:CXX>:LINKER:-u,_ZSt17__throw_bad_allocv>")

  # --as-needed would drop the library from a program that never names malloc. The flags are link
  # libraries because link options do not pass through static libraries in projects older than 3.17.
  add_library(tidemalloc::shared SHARED IMPORTED ${ARGN})
  set_target_properties(tidemalloc::shared PROPERTIES
    IMPORTED_LOCATION "${shared}"
    IMPORTED_SONAME libtidemalloc.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${include}"
    INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--no-as-needed \"${shared}\" -Wl,--pop-state"
    INTERFACE_LINK_OPTIONS "${bad_alloc}")

  # A shared library may end up with a malloc that only it uses, and then frees libc's blocks into
  # the wrong heap. It therefore gets the archive that replaces nothing.
  set(executable "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  # Link options precede the program's objects and follow a sanitizer's runtime. At that point only
  # a missing malloc pulls in the replacement; if a sanitizer has one, the second archive serves.
  set(yield_to_sanitizers "SHELL:-u malloc \"${full}\" -u tide_fallback \"${api}\"")
  set(valgrind "SHELL:-Xlinker \"--dynamic-list=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tidemalloc-valgrind.list\"")
  add_library(tidemalloc::static INTERFACE IMPORTED ${ARGN})
  set_target_properties(tidemalloc::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include}"
    INTERFACE_LINK_LIBRARIES
      "-Wl,-u,$<IF:${executable},malloc,tide_is_active>;$<IF:${executable},${full},${api}>;${system}"
    INTERFACE_LINK_OPTIONS "$<${executable}:${yield_to_sanitizers};${valgrind}>;${bad_alloc}")
endfunction()
