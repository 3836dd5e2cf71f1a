/* The little of CUDA's driver API that `doctor --hardware` uses, and its one kernel.
 * tests/e2e/test_cuda_abi.py checks both with NVIDIA's own header and assembler. */
#ifndef GPUTALLY_GPU_NVIDIA_CUDA_ABI_H
#define GPUTALLY_GPU_NVIDIA_CUDA_ABI_H

#include <stddef.h>

#define CUDA_LIBRARY "libcuda.so.1"

enum {
    CU_OK = 0,
    CU_OUT_OF_MEMORY = 2,
    CU_DEVICE_UNAVAILABLE = 46,
    CU_NO_DEVICE = 100,
    CU_INVALID_DEVICE = 101,
};

/* The test defines these as NVIDIA's types, having checked their sizes. */
#ifndef CU_TYPES
typedef unsigned cu_result;
typedef void *cu_context, *cu_module, *cu_function, *cu_stream;
typedef struct {
    char bytes[16];
} cu_uuid;
#endif
typedef unsigned long long cu_address;

/* Each by the name of its symbol: the bare names of those with _v2 are an older ABI. */
#define CU_CALLS(X)                                                                                \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetUuid, (cu_uuid * uuid, int device))                                               \
    X(cuDevicePrimaryCtxRetain, (cu_context * context, int device))                                \
    X(cuCtxSetCurrent, (cu_context context))                                                       \
    X(cuCtxSynchronize, (void))                                                                    \
    X(cuModuleLoadData, (cu_module * module, const void *image))                                   \
    X(cuModuleGetFunction, (cu_function * function, cu_module module, const char *name))           \
    X(cuMemAlloc_v2, (cu_address * address, size_t size))                                          \
    X(cuMemsetD8_v2, (cu_address address, unsigned char value, size_t size))                       \
    X(cuMemcpyDtoH_v2, (void *to, cu_address from, size_t size))                                   \
    X(cuLaunchKernel, (cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,    \
                       unsigned block_x, unsigned block_y, unsigned block_z,                       \
                       unsigned shared_bytes, cu_stream stream, void **arguments, void **extra))

/* spin(wanted, total) runs until it has been on the GPU for `wanted` nanoseconds, and adds the time
 * that it really was to *total. A step of the GPU's timer of over 100 us is time in which another
 * process had the GPU, and does not count. Whatever the timer does, it ends within half a second or
 * 2^24 turns. One thread is enough for the driver to call the GPU busy. */
#define CU_KERNEL "spin"
/* clang-format off */
#define CU_PTX \
    ".version 3.2\n" \
    ".target sm_30\n" \
    ".address_size 64\n" \
    ".visible .entry spin(.param .u64 wanted, .param .u64 total)\n" \
    "{\n" \
    "    .reg .u64 %goal, %place, %first, %last, %now, %step, %own, %age, %sum;\n" \
    "    .reg .u32 %turns;\n" \
    "    .reg .pred %ours, %more;\n" \
    "    ld.param.u64 %goal, [wanted];\n" \
    "    ld.param.u64 %place, [total];\n" \
    "    cvta.to.global.u64 %place, %place;\n" \
    "    mov.u64 %own, 0;\n" \
    "    mov.u32 %turns, 0;\n" \
    "    mov.u64 %first, %globaltimer;\n" \
    "    mov.u64 %last, %first;\n" \
    "again:\n" \
    "    mov.u64 %now, %globaltimer;\n" \
    "    sub.u64 %step, %now, %last;\n" \
    "    mov.u64 %last, %now;\n" \
    "    setp.le.u64 %ours, %step, 100000;\n" \
    "    @%ours add.u64 %own, %own, %step;\n" \
    "    sub.u64 %age, %now, %first;\n" \
    "    add.u32 %turns, %turns, 1;\n" \
    "    setp.lt.u64 %more, %own, %goal;\n" \
    "    setp.lt.and.u64 %more, %age, 500000000, %more;\n" \
    "    setp.lt.and.u32 %more, %turns, 16777216, %more;\n" \
    "    @%more bra again;\n" \
    "    ld.global.u64 %sum, [%place];\n" \
    "    add.u64 %sum, %sum, %own;\n" \
    "    st.global.u64 [%place], %sum;\n" \
    "    ret;\n" \
    "}\n"
/* clang-format on */

#endif
