cmake_minimum_required(VERSION 3.13)
project(gputally VERSION 0.2.0 LANGUAGES C)

option(GPUTALLY_WERROR "Treat warnings as errors" OFF)
option(GPUTALLY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPUTALLY_HUB "Build gputally-hub (needs libpq)" ON)
option(GPUTALLY_TESTS "Build the C tests and the benchmark's programs (needs cmocka)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)

# The build tree mirrors an installation, so programs find each other the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_definitions(_GNU_SOURCE GPUTALLY_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -UNDEBUG -Wno-format-truncation -fstack-protector-strong)
if(GPUTALLY_WERROR)
  add_compile_options(-Werror)
endif()
if(GPUTALLY_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include_directories(src)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
add_subdirectory(man)
if(WIN32)
  add_subdirectory(src/windows)
  if(GPUTALLY_TESTS)
    add_subdirectory(sim/windows)
  endif()
  return()
endif()

add_link_options(-Wl,--as-needed -Wl,-z,relro -Wl,-z,now)
pkg_check_modules(EVENT REQUIRED IMPORTED_TARGET libevent_extra>=2.1.8 libevent_core>=2.1.8)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.26)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(MUNGE REQUIRED munge) # for its header: the library is opened at run time
if(GPUTALLY_HUB)
  pkg_check_modules(PQ REQUIRED IMPORTED_TARGET libpq)
endif()

add_subdirectory(src)
add_subdirectory(web)
add_subdirectory(sim)
add_subdirectory(packaging)

if(GPUTALLY_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
