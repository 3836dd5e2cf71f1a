# One library holds all that the programs share, and each takes from it only what it calls.
# scripts/layers.py checks which folder may use which.
file(GLOB_RECURSE shared RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c)
list(FILTER shared EXCLUDE REGEX "^windows/|main\\.c$")

# Moves the sources that match from `shared` to the list `name`.
macro(set_apart name pattern)
  set(${name} ${shared})
  list(FILTER ${name} INCLUDE REGEX ${pattern})
  list(FILTER shared EXCLUDE REGEX ${pattern})
endmacro()
set_apart(hub "^hub/|^store/hub/")
set_apart(top "^cli/top/")

find_package(Threads REQUIRED)
add_library(gt_shared STATIC ${shared})
target_include_directories(gt_shared PRIVATE ${MUNGE_INCLUDE_DIRS})
target_link_libraries(gt_shared PUBLIC gt_help gt_web PkgConfig::EVENT PkgConfig::INIH
  PkgConfig::JANSSON PkgConfig::SQLITE Threads::Threads m ${CMAKE_DL_LIBS})

add_executable(gputallyd node/main.c)
target_link_libraries(gputallyd PRIVATE gt_shared)
install(TARGETS gputallyd DESTINATION ${CMAKE_INSTALL_SBINDIR})

if(GPUTALLY_HUB)
  add_library(gt_hub STATIC ${hub})
  target_link_libraries(gt_hub PUBLIC gt_shared PRIVATE PkgConfig::PQ)
  add_executable(gputally-hub hub/main.c)
  target_link_libraries(gputally-hub PRIVATE gt_hub)
  install(TARGETS gputally-hub DESTINATION ${CMAKE_INSTALL_SBINDIR})
endif()

add_executable(gputally cli/main.c)
target_link_libraries(gputally PRIVATE gt_shared)
install(TARGETS gputally DESTINATION ${CMAKE_INSTALL_BINDIR})

option(GPUTALLY_TOP "Build `gputally top` (needs ncursesw)" ON)
if(GPUTALLY_TOP)
  pkg_check_modules(NCURSES IMPORTED_TARGET ncursesw)
endif()
if(GPUTALLY_TOP AND NCURSES_FOUND)
  list(REMOVE_ITEM top cli/top/absent.c)
  target_sources(gputally PRIVATE ${top})
  target_link_libraries(gputally PRIVATE PkgConfig::NCURSES)
else()
  if(GPUTALLY_TOP)
    message(WARNING "ncursesw is missing, so gputally will have no `top`. Install libncurses-dev "
                    "or ncurses-devel, or say -DGPUTALLY_TOP=OFF.")
  endif()
  target_sources(gputally PRIVATE cli/top/absent.c)
endif()

add_executable(gputally-condor-monitor sched/condor/monitor_main.c)
target_link_libraries(gputally-condor-monitor PRIVATE gt_shared)
set_target_properties(gputally-condor-monitor PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/gputally)
install(TARGETS gputally-condor-monitor DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/gputally)
