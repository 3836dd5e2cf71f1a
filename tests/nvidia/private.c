/* The kernel's side of rates, memory, process lists, energy and health is not public, so kernel.c
 * cannot answer for them. A program that looks those functions up in the real library gets the
 * simulator's instead, from the library that GPUTALLY_SIM_LIBRARY names. Start-up, identity, the
 * ring and the per-process rows stay the real library's. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/state.h"

/* Each takes a device and at most three more words. */
/* clang-format off */
#define PRIVATE_CALLS(X) \
    X(DeviceGetUtilizationRates) X(DeviceGetMemoryInfo) X(DeviceGetMemoryInfo_v2) \
    X(DeviceGetComputeRunningProcesses_v2) X(DeviceGetGraphicsRunningProcesses_v2) \
    X(DeviceGetMPSComputeRunningProcesses_v2) \
    X(DeviceGetTotalEnergyConsumption) X(DeviceGetPowerUsage) X(DeviceGetEnforcedPowerLimit) \
    X(DeviceGetCurrentClocksThrottleReasons) X(DeviceGetFieldValues) X(DeviceGetMigMode) \
    X(DeviceGetMaxMigDeviceCount) X(GpmQueryDeviceSupport) X(DeviceGetAccountingPids) \
    X(DeviceRegisterEvents) X(DeviceGetEncoderUtilization) X(DeviceGetDecoderUtilization)
/* clang-format on */

static void *real, *simulated;

static void *find(void *library, const char *name)
{
    static void *(*next)(void *, const char *);

    if (!next)
        next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return next(library, name);
}

#define CALL(library, name, ...) ((int (*)())find(library, name))(__VA_ARGS__)

static void start_simulator(void)
{
    if (simulated)
        return;
    simulated = dlopen(getenv("GPUTALLY_SIM_LIBRARY"), RTLD_NOW | RTLD_DEEPBIND);
    if (!simulated || CALL(simulated, "nvmlInitWithFlags", 0) != NV_SUCCESS) {
        fprintf(stderr, "GPUTALLY_SIM_LIBRARY does not start: %s\n", dlerror());
        abort();
    }
}

/* The two libraries' handles for each card. */
static struct twins {
    void *real, *simulated;
} twins[SIM_MAX_GPUS];

static void *twin_of(void *device)
{
    struct twins *pair = twins;
    char uuid[NV_UUID_SIZE];

    while (pair < twins + SIM_MAX_GPUS - 1 && pair->real && pair->real != device)
        pair++;
    if (pair->real != device && CALL(real, "nvmlDeviceGetUUID", device, uuid, sizeof(uuid)) == 0 &&
        CALL(simulated, "nvmlDeviceGetHandleByUUID", uuid, &pair->simulated) == 0)
        pair->real = device;
    return pair->real == device ? pair->simulated : NULL;
}

#define FORWARD(name)                                                                              \
    static int name(void *device, void *a, void *b, void *c)                                       \
    {                                                                                              \
        static int (*function)(void *, void *, void *, void *);                                    \
                                                                                                   \
        if (!function)                                                                             \
            function = find(simulated, "nvml" #name);                                              \
        return function(twin_of(device), a, b, c);                                                 \
    }
PRIVATE_CALLS(FORWARD)

static int wait_for_event(void *set, struct nvml_event *event, unsigned milliseconds)
{
    int result = CALL(simulated, "nvmlEventSetWait_v2", set, event, milliseconds);

    for (unsigned i = 0; result == NV_SUCCESS && i < SIM_MAX_GPUS; i++)
        if (twins[i].simulated == event->device)
            event->device = twins[i].real;
    return result;
}

void *replace_dlsym(void *library, const char *name) __asm__("dlsym");

__attribute__((visibility("default"))) void *replace_dlsym(void *library, const char *name)
{
    void *symbol = find(library, name);

    if (!symbol || strncmp(name, "nvml", 4) != 0)
        return symbol;
    real = library;
    start_simulator();
#define REPLACE(call)                                                                              \
    if (strcmp(name, "nvml" #call) == 0)                                                           \
        return call;
    PRIVATE_CALLS(REPLACE)
    if (strcmp(name, "nvmlEventSetCreate") == 0)
        return find(simulated, name);
    return strcmp(name, "nvmlEventSetWait_v2") == 0 ? wait_for_event : symbol;
}
