/* The formats of amdgpu's files. No I/O; whatever is missing or makes no sense is UNKNOWN. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_PARSE_H
#define GPUTALLY_GPU_AMD_AMDGPU_PARSE_H

#include "gpu/gpu.h"

#define AMDGPU_ADDRESS_SIZE 20 /* of "0000:c1:00.0", whose domain may be longer */

/* From the binary file gpu_metrics. */
struct amdgpu_metrics {
    int format, revision; /* 0 if there is no header */
    bool understood;      /* layouts move, so one that we do not know gives no figure */
    int64_t percent, millijoules;
};

/* From /proc/PID/fdinfo/FD. */
struct amdgpu_fdinfo {
    char address[AMDGPU_ADDRESS_SIZE];
    int64_t client;    /* the same for every copy of one descriptor */
    int64_t vram, gtt; /* bytes */
    int64_t shader_ns; /* on the graphics and compute engines, which are what the gauge watches */
    int64_t video_ns;  /* on those that encode, decode and process video, added up */
    bool has_worked;   /* on any engine */
};

struct amdgpu_metrics amdgpu_parse_metrics(const unsigned char *bytes, size_t size);

/* False unless the descriptor is amdgpu's, and names its device and client. */
bool amdgpu_parse_fdinfo(const char *text, struct amdgpu_fdinfo *info);

/* The decimal number on the line "NAME VALUE" of KFD's `properties`, or of a RAS count. */
bool amdgpu_parse_property(const char *text, const char *name, uint64_t *value);

#endif
