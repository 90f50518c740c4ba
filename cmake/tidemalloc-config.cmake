# The entry point of find_package(tidemalloc).

include("${CMAKE_CURRENT_LIST_DIR}/tidemalloc-targets.cmake")

if(NOT TARGET tidemalloc::shared)
  # The real path, because /lib is often a link to /usr/lib.
  get_filename_component(_tidemalloc_lib "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_tidemalloc_lib "${_tidemalloc_lib}/../.." ABSOLUTE)
  get_filename_component(_tidemalloc_include "${_tidemalloc_lib}/../include" ABSOLUTE)
  _tidemalloc_add_targets("${_tidemalloc_lib}" "${_tidemalloc_include}")
  unset(_tidemalloc_lib)
  unset(_tidemalloc_include)
endif()
