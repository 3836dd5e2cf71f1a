/*
 * A stand-in for the CUDA toolkit's link-time stub. Like the real one, it prints a warning of
 * several lines on standard output at every call, and gives that warning as the text of any error.
 */
#include "gpu/nvidia/nvml_abi.h"
#include "model/calls.h"

#include <stdio.h>

static const char warning[] =
    "\n!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\n"
    "WARNING:\n\n"
    "This libnvidia-ml.so is a stub library, meant only for linking (simulated).\n"
    "Run with the libnvidia-ml.so that comes with the driver.\n"
    "!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!\n";

static int refuse(enum sim_call call)
{
    fputs(warning, stdout);
    if (call == CALL_Init || call == CALL_Init_v2 || call == CALL_InitWithFlags)
        return NV_ERROR_DRIVER_NOT_LOADED;
    return NV_ERROR_UNINITIALIZED;
}

const char *nvmlErrorString(int result)
{
    (void)result;
    return warning;
}

#define STUB(name)                                                                                 \
    int nvml##name(void)                                                                           \
    {                                                                                              \
        return refuse(CALL_##name);                                                                \
    }

SIM_CALLS(STUB)
