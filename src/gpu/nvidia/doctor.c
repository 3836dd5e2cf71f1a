/* doctor's checks and advice for NVIDIA. NVML's own errors are vague, so /proc, /sys and /dev say
 * more. */
#include <glob.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "gpu/loader.h"
#include "gpu/nvidia/check.h"
#include "gpu/nvidia/nvml.h"
#include "gpu/nvidia/nvml_library.h"
#include "util/file.h"
#include "util/text.h"

#define CONTROL_NODE "/dev/nvidiactl"
/* Where packages, containers and Nix put the library. */
#define USUAL_PLACES                                                                               \
    "{/usr/lib64,/usr/lib,/usr/lib/*,/usr/lib64/nvidia,/usr/lib/*/nvidia/current,"                 \
    "/usr/local/nvidia/lib*,/run/nvidia/driver/usr/lib*,/run/opengl-driver/lib}/" NVML_LIBRARY

struct machine {
    bool has_pci;          /* its PCI devices can be listed */
    int cards;             /* NVIDIA's GPUs among them */
    char other_driver[64]; /* a kernel driver, other than nvidia, that has one of them */
    char module[64];       /* the version of the nvidia module; empty if that is not loaded */
};

static bool begins_with(const char *folder, const char *name, const char *prefix)
{
    char path[PATH_MAX], text[32];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return file_read(path, text, sizeof(text)) > 0 && text_after(text, prefix);
}

static void survey_bus(struct machine *machine)
{
    glob_t found;

    machine->has_pci = glob("/sys/bus/pci/devices/*", 0, NULL, &found) == 0;
    for (size_t i = 0; machine->has_pci && i < found.gl_pathc; i++) {
        char path[PATH_MAX], target[PATH_MAX] = "";

        if (!begins_with(found.gl_pathv[i], "vendor", "0x10de") ||
            !begins_with(found.gl_pathv[i], "class", "0x03"))
            continue;
        machine->cards++;
        snprintf(path, sizeof(path), "%s/driver", found.gl_pathv[i]);
        if (readlink(path, target, sizeof(target) - 1) > 0 &&
            !text_equal(basename(target), "nvidia"))
            TEXT_COPY(machine->other_driver, basename(target));
    }
    globfree(&found);
}

/* "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 ..." */
static void read_module_version(struct machine *machine)
{
    char text[512], *rest = NULL;

    if (file_read("/sys/module/nvidia/version", text, sizeof(text)) <= 0 &&
        file_read("/proc/driver/nvidia/version", text, sizeof(text)) <= 0)
        return;
    for (char *word = strtok_r(text, " \n", &rest); word && !*machine->module;
         word = strtok_r(NULL, " \n", &rest))
        if (strchr(word, '.') && !word[strspn(word, "0123456789.")])
            TEXT_COPY(machine->module, word);
}

static bool file_has(const char *path, const char *wanted)
{
    char *text = file_load(path, 16 << 20, NULL, NULL);
    bool found = text && strstr(text, wanted);

    free(text);
    return found;
}

static bool nouveau_is_installed(void)
{
    char path[PATH_MAX];
    struct utsname system = {0};

    uname(&system);
    snprintf(path, sizeof(path), "/lib/modules/%s/modules.dep", system.release);
    return file_has(path, "/nouveau.ko");
}

static struct machine survey(void)
{
    struct machine machine = {0};

    survey_bus(&machine);
    read_module_version(&machine);
    return machine;
}

static void explain_no_library(const struct doctor *doctor, const struct machine *machine)
{
    char cached[PATH_MAX];
    bool in_cache = loader_find_cached(NVML_LIBRARY, cached, sizeof(cached));
    glob_t found;

    doctor_say(doctor, LEVEL_FAULT, "no_library",
               "%s. %s looked in %s, and in " LOADER_CACHE ", which %s%s",
               field_text(doctor->driver, "problem"), doctor->health ? "The daemon" : "The loader",
               field_text(doctor->driver, "search_path"), in_cache ? "names " : "does not list it",
               in_cache ? cached : "");
    if (in_cache && access(cached, F_OK) < 0)
        doctor_fix(doctor, "That file is gone: reinstall the driver, and run ldconfig.");
    else if (glob(USUAL_PLACES, GLOB_BRACE, NULL, &found) == 0) {
        doctor_fix(doctor,
                   "There is one at %s: add its folder to /etc/ld.so.conf.d, and run ldconfig.",
                   found.gl_pathv[0]);
        globfree(&found);
    } else if (machine->has_pci && machine->cards == 0 && !*machine->module)
        doctor_fix(doctor, "This machine has no NVIDIA GPU on its PCI bus. Run gputallyd on a GPU "
                           "node, or try it here on gputally-sim.");
    else
        doctor_fix(doctor,
                   "Install the NVIDIA driver's libraries (the CUDA toolkit is not enough). "
                   "Start a container with --gpus all and the `utility` capability.");
}

static void explain_stub(const struct doctor *doctor)
{
    doctor_say(doctor, LEVEL_FAULT, "stub", "%s", field_text(doctor->driver, "problem"));
    doctor_fix(doctor,
               "Remove its folder from LD_LIBRARY_PATH%s and from /etc/ld.so.conf.d, and run "
               "ldconfig. Check that the driver's own " NVML_LIBRARY " is installed.",
               doctor->health ? " (the daemon's, and then restart it)" : "");
}

static void explain_not_loaded(const struct doctor *doctor, const struct machine *machine)
{
    if (*machine->module) {
        doctor_say(doctor, LEVEL_FAULT, "no_device_nodes",
                   "the nvidia kernel module %s is loaded, but NVML cannot reach it%s",
                   machine->module, access(CONTROL_NODE, F_OK) < 0 ? ": no " CONTROL_NODE : "");
        doctor_fix(doctor, "Run nvidia-smi once as root, or enable nvidia-persistenced, to make "
                           "/dev/nvidia*. Pass them to a container, and allow them in its cgroup.");
        return;
    }
    doctor_say(doctor, LEVEL_FAULT, "not_loaded", "%s", field_text(doctor->driver, "problem"));
    if (machine->has_pci && machine->cards == 0)
        doctor_fix(doctor,
                   "No NVIDIA GPU is on the PCI bus; if you expect one, check with lspci first.");
    doctor_fix(doctor, "Run `modprobe nvidia`. If that fails, the module is not built for this "
                       "kernel (dkms status), or Secure Boot refuses it (dmesg).");
}

static void explain_mismatch(const struct doctor *doctor, const struct machine *machine)
{
    const char *library = field_text(doctor->driver, "library");
    const char *version = text_after(basename(library), "libnvidia-ml.so.");

    doctor_say(doctor, LEVEL_FAULT, "version_mismatch",
               "version mismatch: the library %s is %s, and the loaded kernel module is %s",
               library, version && strchr(version, '.') ? version : "of an unknown version",
               *machine->module ? machine->module : "of another");
    doctor_fix(doctor,
               "After an upgrade of the driver, reboot, or stop every program that uses the GPUs "
               "and reload the nvidia modules. If there was no upgrade, remove that library.");
}

static void explain_permission(const struct doctor *doctor)
{
    char node[96] = "";
    struct stat st;

    if (stat(CONTROL_NODE, &st) == 0)
        text_append(node, sizeof(node), "; " CONTROL_NODE " has mode %04o, uid %lu and gid %lu",
                    (unsigned)st.st_mode & 0777, (unsigned long)st.st_uid,
                    (unsigned long)st.st_gid);
    doctor_say(doctor, LEVEL_FAULT, "no_permission", "%s, as uid %lld%s",
               field_text(doctor->driver, "problem"),
               doctor->health ? field_integer(doctor->health, "uid") : (long long)geteuid(), node);
    doctor_fix(doctor, "Run as root, or join the group of /dev/nvidia*. In a job, a container or a "
                       "systemd unit, the device cgroup must allow them too.");
}

static bool explain_fault(const struct doctor *doctor)
{
    struct machine machine = survey();
    const char *fault = field_text(doctor->driver, "fault");
    const char *problem = field_text(doctor->driver, "problem");

    if (text_equal(fault, "no_library")) {
        explain_no_library(doctor, &machine);
    } else if (text_equal(fault, "stub")) {
        explain_stub(doctor);
    } else if (text_equal(fault, "not_loaded")) {
        explain_not_loaded(doctor, &machine);
    } else if (text_equal(fault, "version_mismatch")) {
        explain_mismatch(doctor, &machine);
    } else if (text_equal(fault, "no_permission")) {
        explain_permission(doctor);
    } else if (text_equal(fault, "no_devices")) {
        doctor_say(doctor, LEVEL_FAULT, "no_devices", "%s", problem);
        doctor_fix(doctor,
                   "A job or a container sees only the GPUs that it was given. On the host, "
                   "look for NVRM in dmesg.");
    } else if (text_in_list("hung none", fault)) {
        doctor_say(doctor, LEVEL_FAULT, "hung", "%s", problem);
        doctor_fix(doctor, "If it is only slow to start, enable nvidia-persistenced. Otherwise "
                           "look for Xid 119 in dmesg, and reboot.");
    } else {
        doctor_say(doctor, LEVEL_FAULT, "driver_error", "%s", problem);
        doctor_fix(doctor,
                   "Check whether nvidia-smi works, and look for NVRM in dmesg. A container "
                   "that has lost its devices needs a restart.");
    }
    return true;
}

/* Another kernel driver is to blame only if NVIDIA's has found no card. */
static void check_other_drivers(const struct doctor *doctor)
{
    struct machine machine = survey();
    bool nouveau = text_equal(machine.other_driver, "nouveau") ||
                   access("/sys/module/nouveau/initstate", F_OK) == 0 ||
                   file_has("/proc/modules", "nouveau ");
    bool to_blame = text_in_list("no_library stub not_loaded no_devices other",
                                 field_text(doctor->driver, "fault"));

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        if (machine.cards == 0 && gpu_vendors[vendor] != &nvidia_vendor &&
            doctor_has_gpu_of(doctor, vendor))
            return;
    if (nouveau && to_blame) {
        doctor_say(doctor, LEVEL_FAULT, "nouveau_loaded",
                   "nouveau is loaded: NVIDIA's driver cannot use the GPUs, and nouveau cannot be "
                   "measured");
        doctor_fix(doctor, "Put `blacklist nouveau` in /etc/modprobe.d, rebuild the initramfs, "
                           "install NVIDIA's driver, and reboot.");
    } else if (*machine.other_driver) {
        doctor_say(doctor, to_blame ? LEVEL_FAULT : LEVEL_NOTE, "other_driver",
                   "the kernel driver %s has an NVIDIA GPU, which cannot be measured",
                   machine.other_driver);
        doctor_fix(doctor, "Unless you want that, unbind the GPU from it and bind it to nvidia.");
    } else if (nouveau) {
        doctor_say(doctor, LEVEL_NOTE, "nouveau_harmless", "nouveau is loaded, but has no GPU");
    } else if (nouveau_is_installed()) {
        doctor_say(doctor, LEVEL_NOTE, "nouveau_harmless",
                   "nouveau is installed but not loaded, which is harmless");
    }
}

static void check_events(const struct doctor *doctor)
{
    if (!*field_text(doctor->driver, "problem") &&
        doctor_has_gpu_of(doctor, gpu_vendor_number(&nvidia_vendor)) &&
        json_is_false(json_object_get(doctor->probe, "events")))
        doctor_say(doctor, LEVEL_NOTE, "unsupported",
                   "unsupported: events; Xid errors are missing from reports");
}

#define THEN_RESET                                                                                 \
    " in dmesg. Drain the node, then reset the GPU with `nvidia-smi -r`, or reboot. Until then, "  \
    "its use is recorded as unknown."

static const char *fix_for_gpu(const char *health, const char *problem)
{
    if (text_equal(health, "unhealthy"))
        return strstr(problem, "MIG")
                   ? "Make instances with `nvidia-smi mig`, or turn MIG off."
                   : "When no job uses it, run `gputally gpu detach`, `nvidia-smi -r` and "
                     "`gputally gpu attach`. If that does not help, contact the vendor.";
    if (strstr(problem, "version mismatch") || strstr(problem, "not loaded"))
        return "Load or reload the nvidia modules, or reboot.";
    if (strstr(problem, "PCI bus"))
        return "Look for NVRM and that address in dmesg, then reboot. If the card is not meant to "
               "be used here, bind it to vfio-pci or pci-stub.";
    if (strstr(problem, "permission"))
        return "Allow access to its /dev/nvidia file, both by the file's mode and in the device "
               "cgroup.";
    return text_equal(health, "failed") ? "Look for Xid 79" THEN_RESET
                                        : "Look for Xid 119" THEN_RESET;
}

static const char *fix_for_call(const char *call, enum level level)
{
    if (text_equal(call, "samples") && level == LEVEL_FAULT)
        return "The driver does not give busy time for MIG on GPUs older than the H100, for "
               "instances that share a slice, "
               "or for some virtual GPUs. If MIG is not needed, turn it off with `nvidia-smi -mig "
               "0`.";
    if (text_equal(call, "compute_processes"))
        return "With MIG in a container, grant the mig/monitor capability. Otherwise update the "
               "driver.";
    return text_equal(call, "process_utilization") ? "Give each job whole GPUs." : NULL;
}

const struct vendor_doctor nvidia_doctor = {
    .explain_fault = explain_fault,
    .check_driver = check_other_drivers,
    .check_calls = check_events,
    .fix_for_gpu = fix_for_gpu,
    .fix_for_call = fix_for_call,
    .device_nodes = {"/dev/nvidia*"},
    .check_hardware = hardware_check,
};
