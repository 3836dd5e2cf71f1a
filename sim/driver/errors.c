/* nvmlErrorString. */
#include "gpu/nvidia/nvml_abi.h"

const char *nvmlErrorString(int result)
{
    switch (result) {
    case NV_SUCCESS:
        return "Success";
    case NV_ERROR_UNINITIALIZED:
        return "Uninitialized";
    case NV_ERROR_INVALID_ARGUMENT:
        return "Invalid Argument";
    case NV_ERROR_NOT_SUPPORTED:
        return "Not Supported";
    case NV_ERROR_NO_PERMISSION:
        return "Insufficient Permissions";
    case NV_ERROR_NOT_FOUND:
        return "Not Found";
    case NV_ERROR_INSUFFICIENT_SIZE:
        return "Insufficient Size";
    case NV_ERROR_INSUFFICIENT_POWER:
        return "Insufficient External Power";
    case NV_ERROR_DRIVER_NOT_LOADED:
        return "Driver Not Loaded";
    case NV_ERROR_TIMEOUT:
        return "Timeout";
    case NV_ERROR_FUNCTION_NOT_FOUND:
        return "Function Not Found";
    case NV_ERROR_GPU_IS_LOST:
        return "GPU is lost";
    case NV_ERROR_RESET_REQUIRED:
        return "GPU requires reset";
    case NV_ERROR_OPERATING_SYSTEM:
        return "GPU access blocked by the operating system";
    case NV_ERROR_LIB_RM_VERSION_MISMATCH:
        return "Driver/library version mismatch";
    case NV_ERROR_MEMORY:
        return "Insufficient Memory";
    case NV_ERROR_ARGUMENT_VERSION_MISMATCH:
        return "Argument version mismatch";
    default:
        return "Unknown Error";
    }
}
