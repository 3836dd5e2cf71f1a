/* What the kernel says of processes and of AMD's devices. */
#include "fuzz.h"
#include "gpu/amd/amdgpu_parse.h"
#include "owner/cgroup.h"
#include "sched/gridengine/job.h"
#include "sched/lsf/owners.h"
#include "sched/slurm/owners.h"

static bool vouch_for_some(const struct cgroup *cgroup)
{
    return strlen(cgroup->path) % 2;
}

void fuzz_cgroup(const char *input, size_t size)
{
    struct shepherd shepherd = {.job = 12, .task = 3};
    struct cgroup_place place;
    char id[OWNER_ID_SIZE] = "";
    struct proc proc;

    cgroup_parse(input, vouch_for_some, &place);
    CHECK_STRING(place.id);
    CHECK_STRING(place.run);
    CHECK_STRING(place.step);
    CHECK_STRING(place.job.path);
    CHECK(place.kind != OWNER_JOB || place.scheduler);
    if (proc_parse(input, &proc) == 0)
        CHECK_STRING(proc.name);
    if (stepd_parse_title(input, id))
        CHECK(*id && !id[strspn(id, "0123456789")]);
    if (lsf_parse_arguments(input, size, id))
        CHECK(*id && !id[strspn(id, "0123456789[]")]);
    shepherd_job_id(&shepherd, input, id);
    CHECK(strcmp(id, "12") == 0 || strcmp(id, "12.3") == 0);
}

void fuzz_amdgpu(const char *input, size_t size)
{
    struct amdgpu_metrics metrics = amdgpu_parse_metrics((const unsigned char *)input, size);
    struct amdgpu_fdinfo info;
    uint64_t value;

    CHECK(metrics.percent >= UNKNOWN && metrics.percent <= 100 && metrics.millijoules >= UNKNOWN);
    CHECK(metrics.understood || (metrics.percent == UNKNOWN && metrics.millijoules == UNKNOWN));
    if (amdgpu_parse_fdinfo(input, &info)) {
        CHECK_STRING(info.address);
        CHECK(info.client >= 0 && info.shader_ns >= 0 && info.vram >= UNKNOWN);
        CHECK(info.has_worked || info.shader_ns == 0);
    }
    if (amdgpu_parse_property(input, "location_id", &value))
        CHECK(strstr(input, "location_id"));
}
