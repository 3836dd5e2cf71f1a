set(shared
  util/array.c util/csv.c util/error.c util/help.c util/log.c util/text.c util/units.c
  core/condition.c core/ring.c
  gpu/gauge.c gpu/gpu.c gpu/probe.c gpu/sampler.c gpu/vendor.c
  sched/condor/classad.c sched/condor/discovery.c sched/condor/discovery_flags.c
  sched/condor/device_level.c sched/condor/discover.c
  util/json.c
  cli/cli.c cli/doctor/findings.c cli/doctor/probe.c cli/status_gpus.c cli/table.c)
list(TRANSFORM shared PREPEND ../)
file(GLOB nvml CONFIGURE_DEPENDS ../gpu/nvidia/nvml*.c)

add_executable(gputally ${shared} ${nvml}
  absent.c doctor.c loader.c main.c platform.c setup.c status.c worker.c)
target_compile_options(gputally PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h)
target_compile_definitions(gputally PRIVATE
  _WIN32_WINNT=0x0602 WIN32_LEAN_AND_MEAN _POSIX_THREAD_SAFE_FUNCTIONS __USE_MINGW_ANSI_STDIO=1)
# Static, so that it is one file. The stack is Linux's 8 MiB.
target_link_options(gputally PRIVATE -static -fstack-protector-strong -Wl,--stack,8388608)
target_link_libraries(gputally PRIVATE gt_help PkgConfig::JANSSON ntdll winpthread)
install(TARGETS gputally DESTINATION ${CMAKE_INSTALL_BINDIR})
