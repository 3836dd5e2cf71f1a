/* Compiles only if nvml_abi.h agrees with NVIDIA's nvml.h. test_nvml_abi.py supplies the latter. */
#include "gpu/nvidia/nvml_abi.h"

#if __has_include(<nvml.h>)
#include <nvml.h>
#include <stddef.h>

#define VALUE(ours, theirs) _Static_assert((uint64_t)(ours) == (uint64_t)(theirs), #ours)
#define SAME(name)          VALUE(NV_##name, NVML_##name)
#define SIZE(ours, theirs)                                                                         \
    _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #ours)
#define MEMBER(ours, a, theirs, b)                                                                 \
    _Static_assert(offsetof(ours, a) == offsetof(theirs, b) &&                                     \
                       sizeof(((ours *)0)->a) == sizeof(((theirs *)0)->b),                         \
                   #ours "." #a)
/* For a structure that ends in an array that the vendor lengthens. */
#define LEAST_SIZE(ours, theirs) _Static_assert(sizeof(ours) >= sizeof(theirs), #ours)
#define LAST_MEMBER(ours, a, theirs, b)                                                            \
    _Static_assert(offsetof(ours, a) == offsetof(theirs, b), #ours "." #a)

SAME(SUCCESS);
SAME(ERROR_UNINITIALIZED);
SAME(ERROR_INVALID_ARGUMENT);
SAME(ERROR_NOT_SUPPORTED);
SAME(ERROR_NO_PERMISSION);
SAME(ERROR_NOT_FOUND);
SAME(ERROR_INSUFFICIENT_SIZE);
SAME(ERROR_INSUFFICIENT_POWER);
SAME(ERROR_DRIVER_NOT_LOADED);
SAME(ERROR_TIMEOUT);
SAME(ERROR_IRQ_ISSUE);
SAME(ERROR_LIBRARY_NOT_FOUND);
SAME(ERROR_FUNCTION_NOT_FOUND);
SAME(ERROR_CORRUPTED_INFOROM);
SAME(ERROR_GPU_IS_LOST);
SAME(ERROR_RESET_REQUIRED);
SAME(ERROR_OPERATING_SYSTEM);
SAME(ERROR_LIB_RM_VERSION_MISMATCH);
SAME(ERROR_IN_USE);
SAME(ERROR_MEMORY);
SAME(ERROR_NO_DATA);
SAME(ERROR_ARGUMENT_VERSION_MISMATCH);
SAME(ERROR_UNKNOWN);

SAME(CLOCK_GRAPHICS);
SAME(FEATURE_ENABLED);
SAME(MEMORY_ERROR_TYPE_CORRECTED);
SAME(MEMORY_ERROR_TYPE_UNCORRECTED);
SAME(VOLATILE_ECC);
SAME(TEMPERATURE_GPU);

VALUE(NV_UUID_SIZE, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
VALUE(NV_NAME_SIZE, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
VALUE(NV_VERSION_SIZE, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
VALUE(NV_VERSION_SIZE, NVML_SYSTEM_NVML_VERSION_BUFFER_SIZE);
VALUE(NV_BUS_ID_SIZE, NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE);
VALUE(NV_BUS_ID_LEGACY_SIZE, NVML_DEVICE_PCI_BUS_ID_BUFFER_V2_SIZE);
VALUE(NV_SAMPLE_ENCODER, NVML_ENC_UTILIZATION_SAMPLES);
VALUE(NV_SAMPLE_DECODER, NVML_DEC_UTILIZATION_SAMPLES);
VALUE(NV_SAMPLE_JPEG, NVML_JPG_UTILIZATION_SAMPLES);
VALUE(NV_SAMPLE_OPTICAL_FLOW, NVML_OFA_UTILIZATION_SAMPLES);
VALUE(NV_SAMPLE_POWER, NVML_TOTAL_POWER_SAMPLES);
VALUE(NV_SAMPLE_GPU_UTILIZATION, NVML_GPU_UTILIZATION_SAMPLES);
VALUE(NV_SAMPLE_MEMORY_UTILIZATION, NVML_MEMORY_UTILIZATION_SAMPLES);
VALUE(NV_VALUE_DOUBLE, NVML_VALUE_TYPE_DOUBLE);
VALUE(NV_VALUE_U32, NVML_VALUE_TYPE_UNSIGNED_INT);
VALUE(NV_VALUE_ULONG, NVML_VALUE_TYPE_UNSIGNED_LONG);
VALUE(NV_VALUE_U64, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG);
VALUE(NV_VALUE_I64, NVML_VALUE_TYPE_SIGNED_LONG_LONG);
VALUE(NV_VALUE_I32, NVML_VALUE_TYPE_SIGNED_INT);
VALUE(NV_MIG_DISABLED, NVML_DEVICE_MIG_DISABLE);
VALUE(NV_MIG_ENABLED, NVML_DEVICE_MIG_ENABLE);
VALUE(NV_FIELD_ECC_SINGLE_BIT, NVML_FI_DEV_ECC_SBE_VOL_TOTAL);
VALUE(NV_FIELD_ECC_DOUBLE_BIT, NVML_FI_DEV_ECC_DBE_VOL_TOTAL);
VALUE(NV_FIELD_RETIREMENT_PENDING, NVML_FI_DEV_RETIRED_PENDING);
VALUE(NV_FIELD_ENERGY, NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION);
VALUE(NV_FIELD_REMAP_PENDING, NVML_FI_DEV_REMAPPED_PENDING);
VALUE(NV_FIELD_REMAP_FAILED, NVML_FI_DEV_REMAPPED_FAILURE);
VALUE(NV_FIELD_REMAPPED_CORRECTED, NVML_FI_DEV_REMAPPED_COR);
VALUE(NV_FIELD_REMAPPED_UNCORRECTED, NVML_FI_DEV_REMAPPED_UNC);
VALUE(NV_FIELD_RECOVERY_ACTION, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
VALUE(NV_RECOVERY_NONE, NVML_GPU_RECOVERY_ACTION_NONE);
VALUE(NV_RECOVERY_RESET, NVML_GPU_RECOVERY_ACTION_GPU_RESET);
VALUE(NV_RECOVERY_REBOOT, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
VALUE(NV_RECOVERY_DRAIN_P2P, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P);
VALUE(NV_RECOVERY_DRAIN_AND_RESET, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET);
VALUE(NV_PROCESS_INFOS_VERSION, nvmlProcessesUtilizationInfo_v1);
VALUE(NV_GPM_VERSION, NVML_GPM_METRICS_GET_VERSION);
VALUE(NV_GPM_VERSION, NVML_GPM_SUPPORT_VERSION);
VALUE(NV_GPM_FIRST_DECODER, NVML_GPM_METRIC_NVDEC_0_UTIL);
VALUE(NV_GPM_FIRST_JPEG, NVML_GPM_METRIC_NVJPG_0_UTIL);
VALUE(NV_GPM_FIRST_ENCODER, NVML_GPM_METRIC_NVENC_0_UTIL);
VALUE(NV_GPM_OPTICAL_FLOW, NVML_GPM_METRIC_NVOFA_0_UTIL);
VALUE(NV_GPM_BUSY, NVML_GPM_METRIC_GRAPHICS_UTIL);
VALUE(NV_GPM_MULTIPROCESSORS, NVML_GPM_METRIC_SM_UTIL);
VALUE(NV_GPM_TENSOR_CORES, NVML_GPM_METRIC_ANY_TENSOR_UTIL);
VALUE(NV_MEMORY_V2_VERSION, nvmlMemory_v2);
VALUE(NV_NOT_AVAILABLE, NVML_VALUE_NOT_AVAILABLE);
VALUE(NV_EVENT_ECC_SINGLE_BIT, nvmlEventTypeSingleBitEccError);
VALUE(NV_EVENT_ECC_DOUBLE_BIT, nvmlEventTypeDoubleBitEccError);
VALUE(NV_EVENT_XID, nvmlEventTypeXidCriticalError);
VALUE(NV_THROTTLE_IDLE, nvmlClocksThrottleReasonGpuIdle);
VALUE(NV_THROTTLE_APPLICATION_CLOCKS, nvmlClocksThrottleReasonApplicationsClocksSetting);
VALUE(NV_THROTTLE_SW_POWER_CAP, nvmlClocksThrottleReasonSwPowerCap);
VALUE(NV_THROTTLE_HW_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown);
VALUE(NV_THROTTLE_SYNC_BOOST, nvmlClocksThrottleReasonSyncBoost);
VALUE(NV_THROTTLE_SW_THERMAL, nvmlClocksThrottleReasonSwThermalSlowdown);
VALUE(NV_THROTTLE_HW_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
VALUE(NV_THROTTLE_HW_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

/* The vendor has no name for these. */
VALUE(NV_NO_INSTANCE, (unsigned int)NVML_VALUE_NOT_AVAILABLE);
VALUE(NV_NO_PID, (unsigned int)NVML_VALUE_NOT_AVAILABLE);

SIZE(struct nvml_memory_v1, nvmlMemory_t);
MEMBER(struct nvml_memory_v1, total, nvmlMemory_t, total);
MEMBER(struct nvml_memory_v1, free, nvmlMemory_t, free);
MEMBER(struct nvml_memory_v1, used, nvmlMemory_t, used);

SIZE(struct nvml_memory_v2, nvmlMemory_v2_t);
MEMBER(struct nvml_memory_v2, version, nvmlMemory_v2_t, version);
MEMBER(struct nvml_memory_v2, total, nvmlMemory_v2_t, total);
MEMBER(struct nvml_memory_v2, reserved, nvmlMemory_v2_t, reserved);
MEMBER(struct nvml_memory_v2, free, nvmlMemory_v2_t, free);
MEMBER(struct nvml_memory_v2, used, nvmlMemory_v2_t, used);

SIZE(struct nvml_pci_info, nvmlPciInfo_t);
MEMBER(struct nvml_pci_info, bus_id_legacy, nvmlPciInfo_t, busIdLegacy);
MEMBER(struct nvml_pci_info, domain, nvmlPciInfo_t, domain);
MEMBER(struct nvml_pci_info, bus, nvmlPciInfo_t, bus);
MEMBER(struct nvml_pci_info, device, nvmlPciInfo_t, device);
MEMBER(struct nvml_pci_info, device_id, nvmlPciInfo_t, pciDeviceId);
MEMBER(struct nvml_pci_info, subsystem_id, nvmlPciInfo_t, pciSubSystemId);
MEMBER(struct nvml_pci_info, bus_id, nvmlPciInfo_t, busId);

SIZE(struct nvml_attributes, nvmlDeviceAttributes_t);
MEMBER(struct nvml_attributes, multiprocessors, nvmlDeviceAttributes_t, multiprocessorCount);
MEMBER(struct nvml_attributes, copy_engines, nvmlDeviceAttributes_t, sharedCopyEngineCount);
MEMBER(struct nvml_attributes, decoders, nvmlDeviceAttributes_t, sharedDecoderCount);
MEMBER(struct nvml_attributes, encoders, nvmlDeviceAttributes_t, sharedEncoderCount);
MEMBER(struct nvml_attributes, jpeg_engines, nvmlDeviceAttributes_t, sharedJpegCount);
MEMBER(struct nvml_attributes, flow_engines, nvmlDeviceAttributes_t, sharedOfaCount);
MEMBER(struct nvml_attributes, gpu_slices, nvmlDeviceAttributes_t, gpuInstanceSliceCount);
MEMBER(struct nvml_attributes, compute_slices, nvmlDeviceAttributes_t, computeInstanceSliceCount);
MEMBER(struct nvml_attributes, memory_mib, nvmlDeviceAttributes_t, memorySizeMB);

SIZE(struct nvml_utilization, nvmlUtilization_t);
MEMBER(struct nvml_utilization, gpu, nvmlUtilization_t, gpu);
MEMBER(struct nvml_utilization, memory, nvmlUtilization_t, memory);

SIZE(union nvml_value, nvmlValue_t);
MEMBER(union nvml_value, real, nvmlValue_t, dVal);
MEMBER(union nvml_value, u32, nvmlValue_t, uiVal);
MEMBER(union nvml_value, ulong, nvmlValue_t, ulVal);
MEMBER(union nvml_value, u64, nvmlValue_t, ullVal);
MEMBER(union nvml_value, i64, nvmlValue_t, sllVal);

SIZE(struct nvml_sample, nvmlSample_t);
MEMBER(struct nvml_sample, stamp, nvmlSample_t, timeStamp);
MEMBER(struct nvml_sample, value, nvmlSample_t, sampleValue);

SIZE(struct nvml_process_v1, nvmlProcessInfo_v1_t);
MEMBER(struct nvml_process_v1, pid, nvmlProcessInfo_v1_t, pid);
MEMBER(struct nvml_process_v1, bytes, nvmlProcessInfo_v1_t, usedGpuMemory);

SIZE(struct nvml_process_v2, nvmlProcessInfo_v2_t);
MEMBER(struct nvml_process_v2, pid, nvmlProcessInfo_v2_t, pid);
MEMBER(struct nvml_process_v2, bytes, nvmlProcessInfo_v2_t, usedGpuMemory);
MEMBER(struct nvml_process_v2, gpu_instance, nvmlProcessInfo_v2_t, gpuInstanceId);
MEMBER(struct nvml_process_v2, compute_instance, nvmlProcessInfo_v2_t, computeInstanceId);

/* Later headers keep this layout under another name. */
SIZE(struct nvml_process_v3_wide, nvmlProcessDetail_v1_t);
MEMBER(struct nvml_process_v3_wide, pid, nvmlProcessDetail_v1_t, pid);
MEMBER(struct nvml_process_v3_wide, bytes, nvmlProcessDetail_v1_t, usedGpuMemory);
MEMBER(struct nvml_process_v3_wide, gpu_instance, nvmlProcessDetail_v1_t, gpuInstanceId);
MEMBER(struct nvml_process_v3_wide, compute_instance, nvmlProcessDetail_v1_t, computeInstanceId);
MEMBER(struct nvml_process_v3_wide, protected_bytes, nvmlProcessDetail_v1_t,
       usedGpuCcProtectedMemory);

SIZE(struct nvml_process_row, nvmlProcessUtilizationSample_t);
MEMBER(struct nvml_process_row, pid, nvmlProcessUtilizationSample_t, pid);
MEMBER(struct nvml_process_row, stamp, nvmlProcessUtilizationSample_t, timeStamp);
MEMBER(struct nvml_process_row, sm, nvmlProcessUtilizationSample_t, smUtil);
MEMBER(struct nvml_process_row, memory, nvmlProcessUtilizationSample_t, memUtil);
MEMBER(struct nvml_process_row, encoder, nvmlProcessUtilizationSample_t, encUtil);
MEMBER(struct nvml_process_row, decoder, nvmlProcessUtilizationSample_t, decUtil);

SIZE(struct nvml_process_info, nvmlProcessUtilizationInfo_v1_t);
MEMBER(struct nvml_process_info, stamp, nvmlProcessUtilizationInfo_v1_t, timeStamp);
MEMBER(struct nvml_process_info, pid, nvmlProcessUtilizationInfo_v1_t, pid);
MEMBER(struct nvml_process_info, sm, nvmlProcessUtilizationInfo_v1_t, smUtil);
MEMBER(struct nvml_process_info, memory, nvmlProcessUtilizationInfo_v1_t, memUtil);
MEMBER(struct nvml_process_info, encoder, nvmlProcessUtilizationInfo_v1_t, encUtil);
MEMBER(struct nvml_process_info, decoder, nvmlProcessUtilizationInfo_v1_t, decUtil);
MEMBER(struct nvml_process_info, jpeg, nvmlProcessUtilizationInfo_v1_t, jpgUtil);
MEMBER(struct nvml_process_info, flow, nvmlProcessUtilizationInfo_v1_t, ofaUtil);

SIZE(struct nvml_process_infos, nvmlProcessesUtilizationInfo_v1_t);
MEMBER(struct nvml_process_infos, version, nvmlProcessesUtilizationInfo_v1_t, version);
MEMBER(struct nvml_process_infos, count, nvmlProcessesUtilizationInfo_v1_t, processSamplesCount);
MEMBER(struct nvml_process_infos, after, nvmlProcessesUtilizationInfo_v1_t, lastSeenTimeStamp);
MEMBER(struct nvml_process_infos, at, nvmlProcessesUtilizationInfo_v1_t, procUtilArray);

SIZE(struct nvml_event, nvmlEventData_t);
MEMBER(struct nvml_event, device, nvmlEventData_t, device);
MEMBER(struct nvml_event, type, nvmlEventData_t, eventType);
MEMBER(struct nvml_event, data, nvmlEventData_t, eventData);
MEMBER(struct nvml_event, gpu_instance, nvmlEventData_t, gpuInstanceId);
MEMBER(struct nvml_event, compute_instance, nvmlEventData_t, computeInstanceId);

SIZE(struct nvml_field_value, nvmlFieldValue_t);
MEMBER(struct nvml_field_value, id, nvmlFieldValue_t, fieldId);
MEMBER(struct nvml_field_value, scope, nvmlFieldValue_t, scopeId);
MEMBER(struct nvml_field_value, stamp, nvmlFieldValue_t, timestamp);
MEMBER(struct nvml_field_value, latency_us, nvmlFieldValue_t, latencyUsec);
MEMBER(struct nvml_field_value, type, nvmlFieldValue_t, valueType);
MEMBER(struct nvml_field_value, status, nvmlFieldValue_t, nvmlReturn);
MEMBER(struct nvml_field_value, value, nvmlFieldValue_t, value);

SIZE(struct nvml_accounting, nvmlAccountingStats_t);
MEMBER(struct nvml_accounting, gpu_percent, nvmlAccountingStats_t, gpuUtilization);
MEMBER(struct nvml_accounting, memory_percent, nvmlAccountingStats_t, memoryUtilization);
MEMBER(struct nvml_accounting, peak_bytes, nvmlAccountingStats_t, maxMemoryUsage);
MEMBER(struct nvml_accounting, milliseconds, nvmlAccountingStats_t, time);
MEMBER(struct nvml_accounting, start, nvmlAccountingStats_t, startTime);
MEMBER(struct nvml_accounting, running, nvmlAccountingStats_t, isRunning);
MEMBER(struct nvml_accounting, reserved, nvmlAccountingStats_t, reserved);

SIZE(struct nvml_gpm_support, nvmlGpmSupport_t);
MEMBER(struct nvml_gpm_support, version, nvmlGpmSupport_t, version);
MEMBER(struct nvml_gpm_support, supported, nvmlGpmSupport_t, isSupportedDevice);

SIZE(struct nvml_gpm_metric, nvmlGpmMetric_t);
MEMBER(struct nvml_gpm_metric, id, nvmlGpmMetric_t, metricId);
MEMBER(struct nvml_gpm_metric, status, nvmlGpmMetric_t, nvmlReturn);
MEMBER(struct nvml_gpm_metric, percent, nvmlGpmMetric_t, value);
MEMBER(struct nvml_gpm_metric, names, nvmlGpmMetric_t, metricInfo);

LEAST_SIZE(struct nvml_gpm_request, nvmlGpmMetricsGet_t);
MEMBER(struct nvml_gpm_request, version, nvmlGpmMetricsGet_t, version);
MEMBER(struct nvml_gpm_request, count, nvmlGpmMetricsGet_t, numMetrics);
MEMBER(struct nvml_gpm_request, earlier, nvmlGpmMetricsGet_t, sample1);
MEMBER(struct nvml_gpm_request, later, nvmlGpmMetricsGet_t, sample2);
LAST_MEMBER(struct nvml_gpm_request, metrics, nvmlGpmMetricsGet_t, metrics);

#define GPUTALLY_ABI_CHECKED
#endif

#if defined(GPUTALLY_ABI_REQUIRED) && !defined(GPUTALLY_ABI_CHECKED)
#error "nvml.h was not found"
#endif
