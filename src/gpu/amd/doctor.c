/* What the kernel's files say of AMD's GPUs, and what will therefore be missing. */
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "gpu/amd/amdgpu.h"
#include "gpu/amd/amdgpu_sysfs.h"
#include "gpu/pci.h"
#include "util/text.h"

static void check_device(const struct doctor *doctor, const struct amdgpu_device *device)
{
    const json_t *gpu = field_find(doctor->driver, "gpus", "uuid", device->uuid);

    if (!gpu && device->integrated)
        doctor_say(doctor, LEVEL_NOTE, "amd_integrated",
                   "the integrated GPU at %s is not measured, because the node has another GPU",
                   device->address);
    /* The sensors of one that does not answer could hang this check too. */
    if (!text_equal(field_text(gpu, "health"), "good"))
        return;
    if (device->ordinal == UNKNOWN) {
        doctor_say(doctor, LEVEL_WARNING, "amd_no_kfd",
                   "KFD does not show %s, so ROCm's processes on it are not seen, and it is not "
                   "leased",
                   device->uuid);
        doctor_fix(doctor,
                   "Look for kfd in dmesg. In a container or a systemd unit, the device "
                   "cgroup must allow /dev/dri/renderD%d.",
                   device->minor);
    }
    if (device->partition == 0) {
        doctor_say(
            doctor, LEVEL_WARNING, "amd_partitioned",
            "the GPU at %s is partitioned, so job reports show only allocated time and memory",
            device->address);
        doctor_fix(doctor, "If partitions are not needed, set its compute partition to SPX.");
    }
    if (device->partition != GPU_WHOLE || !amdgpu_sysfs_is_instinct(device))
        return;

    struct amdgpu_metrics metrics = amdgpu_sysfs_metrics(device);
    if (metrics.format && !metrics.understood)
        doctor_say(doctor, LEVEL_NOTE, "amd_metrics",
                   "%s has gpu_metrics %d.%d in a layout that is not known, so its energy counter "
                   "is not read",
                   device->uuid, metrics.format, metrics.revision);
}

static void check(const struct doctor *doctor)
{
    struct amdgpu_device devices[GPU_MAX_DEVICES];
    int count = amdgpu_sysfs_list(devices), measured = 0,
        untaken = pci_count_gpus(amd_vendor.pci_id, "");

    if (*field_text(doctor->driver, "problem"))
        return;
    for (int i = 0; i < count; i++) {
        measured += field_find(doctor->driver, "gpus", "uuid", devices[i].uuid) != NULL;
        check_device(doctor, &devices[i]);
    }
    if (untaken > 0) {
        doctor_say(doctor, LEVEL_WARNING, "amd_untaken",
                   "%d AMD GPU%s on the PCI bus with no kernel driver", untaken,
                   untaken == 1 ? " is" : "s are");
        doctor_fix(doctor, "Run `modprobe amdgpu`, and look for amdgpu in dmesg.");
    }
    if (measured == 0)
        return;
    doctor_say(doctor, LEVEL_OK, "amd",
               "%d measured through the kernel's files; utilization is read four times a second",
               measured);
    if (doctor->health ? field_integer(doctor->health, "uid") : geteuid()) {
        doctor_say(doctor, LEVEL_WARNING, "amd_not_root",
                   "without root, other users' Vulkan, OpenGL and video processes are not seen");
        doctor_fix(doctor, "Run gputallyd as root. ROCm's processes are seen either way.");
    }
}

static bool explain_fault(const struct doctor *doctor)
{
    const char *fault = field_text(doctor->driver, "fault");

    if (!text_equal(fault, "amdgpu_not_loaded"))
        return false;
    doctor_say(doctor, LEVEL_FAULT, "amdgpu_not_loaded", "%s",
               field_text(doctor->driver, "problem"));
    doctor_fix(doctor,
               "Run `modprobe amdgpu`, and check that /etc/modprobe.d does not blacklist "
               "it. If it is loaded, dmesg says why it failed; often its firmware is missing.");
    return true;
}

/* What every AMD GPU lacks is no finding, and partitions have one of their own. */
static bool expects_call(const char *uuid, const char *call)
{
    return text_in_list("samples compute_processes memory energy", call) && !strstr(uuid, "of");
}

const struct vendor_doctor amd_doctor = {check, explain_fault, .expects_call = expects_call,
                                         .device_nodes = {"/dev/kfd", "/dev/dri/*"}};
