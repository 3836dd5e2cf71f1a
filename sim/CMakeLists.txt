# The libraries live off the loader's path; `gputally-sim env` finds them from its own location.
set(sim_folder lib/gputally/sim)
include_directories(.)

# They are also loaded into programs that are not ours, which lack the sanitizers' run-time.
add_library(sim_model STATIC model/blocked.c model/cards.c model/engine.c model/ring.c
                             model/state.c model/ticks.c)
target_sources(sim_model PRIVATE model/host.c model/instances.c)
target_compile_options(sim_model PRIVATE -fno-sanitize=all)

# Their entry points are declared by whoever calls them.
function(sim_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_compile_options(${name} PRIVATE -fno-sanitize=all -Wno-missing-prototypes)
endfunction()
sim_objects(sim_nvml_objects driver/errors.c driver/events.c driver/gate.c driver/inventory.c
            driver/lists.c driver/readings.c driver/rows.c driver/samples.c driver/system.c
            driver/accounting.c driver/fields.c driver/gpm.c)
sim_objects(sim_stub_objects driver/stub.c)
sim_objects(sim_cuda_objects driver/cuda.c driver/cuda_context.c)

add_executable(gputally-sim tool/faults.c tool/init.c tool/keys.c tool/load.c tool/main.c
                            tool/phase.c tool/truth.c tool/value.c tool/versions.c)
target_link_libraries(gputally-sim sim_model gt_shared)
install(TARGETS gputally-sim RUNTIME DESTINATION bin)

find_package(Threads REQUIRED)

# Links lib<name>.so.1 in a subfolder. It exports <prefix>*, less the symbols that follow.
function(sim_library target name subfolder objects prefix)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  set(hidden ${ARGN} *)
  file(GENERATE OUTPUT ${script} CONTENT "{ global: ${prefix}*; local: ${hidden}; };\n")
  add_library(${target} SHARED $<TARGET_OBJECTS:${objects}>)
  target_link_libraries(${target} sim_model Threads::Threads)
  target_link_options(${target} PRIVATE -fno-sanitize=all -Wl,--version-script=${script}
                      -Wl,-z,nodelete -Wl,-z,defs)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1
                        LINK_DEPENDS ${script}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${sim_folder}/${subfolder})
  install(TARGETS ${target} LIBRARY DESTINATION ${sim_folder}/${subfolder})
  add_dependencies(gputally-sim ${target})
endfunction()

sim_library(sim_cuda cuda "" sim_cuda_objects cu)
sim_library(sim_stub nvidia-ml stubs sim_stub_objects nvml nvmlOther)
sim_library(sim_nvml nvidia-ml "" sim_nvml_objects nvml)

# Older drivers: the same objects with fewer symbols. tool/versions.c picks the folder.
function(sim_old_driver version)
  list(TRANSFORM ARGN PREPEND nvml OUTPUT_VARIABLE absent)
  sim_library(sim_nvml_${version} nvidia-ml ${version} sim_nvml_objects nvml ${absent})
endfunction()

set(lists_v3 DeviceGetComputeRunningProcesses_v3 DeviceGetGraphicsRunningProcesses_v3
             DeviceGetMPSComputeRunningProcesses_v3)
set(absent DeviceGetProcessesUtilizationInfo)
sim_old_driver(535.104 ${absent})
list(APPEND absent DeviceGetRunningProcessDetailList)
sim_old_driver(535.98 ${absent} ${lists_v3})
sim_old_driver(535.43 ${absent})
list(APPEND absent DeviceGetConfComputeMemSizeInfo GpmQueryDeviceSupport GpmSampleAlloc
                   GpmSampleGet GpmMigSampleGet GpmMetricsGet)
sim_old_driver(510 ${absent})
list(APPEND absent ${lists_v3} DeviceGetMemoryInfo_v2 DeviceGetNumGpuCores)
sim_old_driver(470 ${absent})
list(APPEND absent DeviceGetMPSComputeRunningProcesses DeviceGetMPSComputeRunningProcesses_v2)
sim_old_driver(450.66 ${absent})
list(APPEND absent DeviceGetComputeRunningProcesses_v2 DeviceGetGraphicsRunningProcesses_v2
                   EventSetWait_v2 DeviceGetMigMode DeviceGetMaxMigDeviceCount
                   DeviceGetMigDeviceHandleByIndex DeviceGetAttributes DeviceGetGpuInstanceId
                   DeviceGetComputeInstanceId)
sim_old_driver(410 ${absent})
list(APPEND absent InitWithFlags DeviceGetPciInfo_v3 DeviceGetCudaComputeCapability
                   SystemGetCudaDriverVersion)
sim_old_driver(384 ${absent})
