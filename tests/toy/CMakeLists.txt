# Copies of the programs with one more scheduler and one more vendor, for test_tables.py. The files
# that include a table are compiled again, and find the all.h of this folder first.
file(GLOB_RECURSE tables CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.c)
foreach(source ${tables})
  file(STRINGS ${source} rows REGEX "#include \"(sched|gpu)/all.h\"")
  if(NOT rows)
    list(REMOVE_ITEM tables ${source})
  endif()
endforeach()

add_library(toy STATIC)
target_link_libraries(toy PUBLIC gt_shared)
function(add_row folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  target_sources(toy PRIVATE ${sources})
endfunction()

add_row(sched/toy)
add_row(gpu/toy)

# A program leaves out the tables of the folders that it has no use for.
function(add_copy name library unused)
  list(FILTER tables EXCLUDE REGEX "/src/(${unused})/")
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(toy-${name} ${ARGN} ${tables})
  target_include_directories(toy-${name} BEFORE PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(toy-${name} PRIVATE toy ${library})
  set_target_properties(toy-${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/toy)
endfunction()
add_copy(gputally gt_shared hub cli/main.c cli/top/absent.c)
add_copy(gputallyd gt_shared "cli|hub" node/main.c)
if(GPUTALLY_HUB)
  add_copy(gputally-hub gt_hub "cli|node|engine" hub/main.c)
endif()
