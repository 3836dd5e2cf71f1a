# scripts/fuzz builds these with clang. This only tells clang-tidy and editors how.
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_targets PRIVATE gt_shared)
