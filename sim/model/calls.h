/* The driver's entry points, as the things that are counted and that faults attach to. */
#ifndef GPUTALLY_SIM_CALLS_H
#define GPUTALLY_SIM_CALLS_H

/* Each name is the exported symbol without its "nvml". */
/* clang-format off */
#define SIM_CALLS(X) \
    X(Init) X(Init_v2) X(InitWithFlags) X(Shutdown) \
    X(SystemGetDriverVersion) X(SystemGetNVMLVersion) \
    X(DeviceGetCount) X(DeviceGetCount_v2) \
    X(DeviceGetHandleByIndex) X(DeviceGetHandleByIndex_v2) X(DeviceGetHandleByUUID) \
    X(DeviceGetUUID) X(DeviceGetName) X(DeviceGetMinorNumber) \
    X(DeviceGetPciInfo_v2) X(DeviceGetPciInfo_v3) \
    X(DeviceGetMigMode) X(DeviceGetMaxMigDeviceCount) \
    X(DeviceGetComputeMode) \
    X(DeviceGetMigDeviceHandleByIndex) X(DeviceGetAttributes) \
    X(DeviceGetGpuInstanceId) X(DeviceGetComputeInstanceId) \
    X(GpmQueryDeviceSupport) X(GpmSampleAlloc) X(GpmSampleGet) X(GpmMigSampleGet) X(GpmMetricsGet) \
    X(DeviceGetAccountingPids) X(DeviceGetAccountingStats) X(DeviceGetFieldValues) \
    X(SystemGetCudaDriverVersion) X(DeviceGetCudaComputeCapability) X(DeviceGetNumGpuCores) \
    X(DeviceGetMaxClockInfo) X(DeviceGetEccMode) X(DeviceGetTotalEccErrors) \
    X(DeviceGetTemperature) X(DeviceGetFanSpeed) \
    X(DeviceGetMemoryInfo) X(DeviceGetMemoryInfo_v2) \
    X(DeviceGetUtilizationRates) X(DeviceGetSamples) X(DeviceGetProcessUtilization) \
    X(DeviceGetProcessesUtilizationInfo) \
    X(DeviceGetEncoderUtilization) X(DeviceGetDecoderUtilization) \
    X(DeviceGetComputeRunningProcesses) \
    X(DeviceGetComputeRunningProcesses_v2) \
    X(DeviceGetComputeRunningProcesses_v3) \
    X(DeviceGetGraphicsRunningProcesses) \
    X(DeviceGetGraphicsRunningProcesses_v2) \
    X(DeviceGetGraphicsRunningProcesses_v3) \
    X(DeviceGetMPSComputeRunningProcesses) \
    X(DeviceGetMPSComputeRunningProcesses_v2) \
    X(DeviceGetMPSComputeRunningProcesses_v3) \
    X(DeviceGetTotalEnergyConsumption) X(DeviceGetPowerUsage) X(DeviceGetEnforcedPowerLimit) \
    X(DeviceGetCurrentClocksThrottleReasons) \
    X(DeviceGetSupportedEventTypes) X(DeviceRegisterEvents) \
    X(EventSetCreate) X(EventSetWait) X(EventSetWait_v2) X(EventSetFree) \
    X(Other)
/* clang-format on */

#define SIM_CALL_ID(name) CALL_##name,
enum sim_call {
    SIM_CALLS(SIM_CALL_ID) CALL_COUNT
};

#endif
