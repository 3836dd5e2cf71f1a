pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/FOLDER/test_NAME.c is one cmocka program.
file(GLOB sources CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE unit)
  target_link_libraries(${name} PRIVATE $<IF:$<STREQUAL:${folder},hub>,gt_hub,gt_shared>
                                        PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(fuzz)
add_subdirectory(toy)

# It replaces malloc, as the sanitizers do.
if(NOT GPUTALLY_SANITIZE)
  add_library(faults MODULE faults/inject.c)
  set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
