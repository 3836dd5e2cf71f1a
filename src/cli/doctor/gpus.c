/* With a driver that works: GPUs that do not, calls that they refuse, and PIDs that mean nothing.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/table.h"
#include "owner/proc.h"
#include "util/array.h"
#include "util/text.h"

/* More work and memory than any driver shows on a GPU with no process. */
#define SURELY_BUSY   0.1
#define SURELY_IN_USE ((double)(1 << 30))

/* A row applies to a GPU that lacks `call` and also `lacking`, but not `having`. */
static const struct loss {
    const char *call, *lacking, *having;
    enum level level;
    const char *what;
} losses[] = {
    {"samples", "utilization", NULL, LEVEL_FAULT,
     "busy time is unknown, so job reports show only allocated time and memory"},
    {"samples", NULL, "utilization", LEVEL_WARNING,
     "busy time is estimated from single readings, which can miss short work"},
    {"compute_processes", NULL, NULL, LEVEL_WARNING,
     "processes are not seen, so use outside jobs and each job's own memory are unknown"},
    {"process_utilization", NULL, NULL, LEVEL_WARNING,
     "busy time cannot be split between jobs that share a GPU; a job that has the GPU to itself is "
     "not affected"},
    {"memory", NULL, NULL, LEVEL_WARNING, "the GPU's used and total memory are unknown"},
    {"energy", "power", NULL, LEVEL_WARNING,
     "energy is unknown, and stalled jobs cannot be detected"},
    {"energy", NULL, "power", LEVEL_NOTE, "energy is estimated from readings of power"},
    {"throttling", NULL, NULL, LEVEL_NOTE, "reports cannot show throttling"},
    {"video", NULL, NULL, LEVEL_NOTE, "work on the video engines is not seen, and counts as idle"},
    {"graphics_processes", NULL, NULL, LEVEL_NOTE, "graphics processes are not seen"},
    {"mps_processes", NULL, NULL, LEVEL_NOTE,
     "the clients of an MPS server cannot be measured separately"},
};

/* None while the driver as a whole is at fault, which has been said once. */
static const json_t *gpus_of(const json_t *driver)
{
    return *field_text(driver, "problem") ? NULL : json_object_get(driver, "gpus");
}

/* Whether it answers. */
static bool is_good(const json_t *gpu)
{
    return text_in_list("good unhealthy", field_text(gpu, "health"));
}

static int vendor_of(const json_t *gpu)
{
    return gpu_vendor_of(field_text(gpu, "uuid"));
}

bool doctor_has_gpu_of(const struct doctor *doctor, int vendor)
{
    const json_t *gpus = json_object_get(doctor->driver, "gpus");

    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (vendor_of(json_array_get(gpus, i)) == vendor)
            return true;
    return false;
}

static void check_gpu(const struct doctor *doctor, const json_t *gpu)
{
    const char *health = field_text(gpu, "health"), *uuid = field_text(gpu, "uuid");
    const char *problem = field_text(gpu, "problem"), *fix;
    const struct vendor_doctor *vendor = vendor_doctors[vendor_of(gpu)];
    bool failed = text_equal(health, "failed"), sick = text_equal(health, "unhealthy");

    if (text_equal(health, "untried")) {
        doctor_say(doctor, LEVEL_NOTE, "gpu_untried",
                   "GPU %lld was not checked, because another GPU hangs",
                   field_integer(gpu, "index"));
        return;
    }
    if (text_in_list("withdrawn unhealthy", health))
        doctor_say(doctor, sick ? LEVEL_FAULT : LEVEL_NOTE,
                   sick ? "gpu_unhealthy" : "gpu_withdrawn", "GPU %s gets no new work: %s",
                   table_cell(gpu, "index", CELL_COUNT).text, problem);
    else
        doctor_say(doctor, LEVEL_FAULT, failed ? "gpu_failed" : "gpu_hung", "GPU %lld (%s) %s: %s",
                   field_integer(gpu, "index"), *uuid ? uuid : "UUID unknown",
                   failed ? "has failed" : "does not answer", problem);

    if (text_equal(health, "withdrawn"))
        doctor_fix(doctor, "To use it again, run `gputally gpu restore`.");
    else if (strstr(problem, "taken its place"))
        doctor_fix(doctor, "It leaves the list once the job or the lease that holds it has ended.");
    else if (vendor->fix_for_gpu && (fix = vendor->fix_for_gpu(health, problem)))
        doctor_fix(doctor, "%s", fix);
    else
        doctor_fix(doctor, "Look for %s in dmesg. Drain the node, then reset the GPU or reboot.%s",
                   gpu_vendors[vendor_of(gpu)]->module,
                   sick ? "" : " Until then, its use is recorded as unknown.");
    if (failed && *uuid && strstr(problem, "does not list"))
        doctor_fix(doctor, "If the card has been removed, run `gputally gpu withdraw %s`.", uuid);
}

void doctor_check_gpus(const struct doctor *doctor)
{
    const json_t *gpus = gpus_of(doctor->driver);
    const json_t *stuck = json_object_get(doctor->driver, "stuck_pids");
    char pids[512] = "";
    size_t good = 0;

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        good += is_good(json_array_get(gpus, i));
        if (!text_equal(field_text(json_array_get(gpus, i), "health"), "good"))
            check_gpu(doctor, json_array_get(gpus, i));
    }
    if (good > 0)
        doctor_say(doctor, LEVEL_OK, "gpus", "%zu of %zu answer", good, json_array_size(gpus));
    for (size_t i = 0; i < json_array_size(stuck); i++)
        text_append(pids, sizeof(pids), " %lld", json_integer_value(json_array_get(stuck, i)));
    if (!*pids)
        return;
    doctor_say(doctor, LEVEL_WARNING, "stuck_children",
               "some of the daemon's processes hang in the driver: PID%s", pids);
    doctor_fix(doctor, "Each ends when the driver answers it. Do not restart the daemon, since "
                       "that only adds more.");
}

static bool lists(const json_t *gpu, const char *call)
{
    const json_t *calls = json_object_get(gpu, "unsupported_calls");

    for (size_t i = 0; i < json_array_size(calls); i++)
        if (text_equal(json_string_value(json_array_get(calls, i)), call))
            return true;
    return false;
}

/* The daemon makes some calls only when it needs them. Ours stand in for those, if we were the same
 * user with the same library. */
static bool lacks(const struct doctor *doctor, const json_t *gpu, const char *call)
{
    const json_t *ours = gpus_of(doctor->probe);
    bool alike =
        field_integer(doctor->health, "uid") == (long long)geteuid() &&
        text_equal(field_text(doctor->probe, "library"), field_text(doctor->driver, "library"));

    for (size_t i = 0; alike && i < json_array_size(ours); i++)
        if (text_equal(field_text(json_array_get(ours, i), "uuid"), field_text(gpu, "uuid")) &&
            lists(json_array_get(ours, i), call))
            return true;
    return lists(gpu, call);
}

static void check_loss(const struct doctor *doctor, const struct loss *loss, int vendor)
{
    const json_t *gpus = gpus_of(doctor->driver);
    const struct vendor_doctor *own = vendor_doctors[vendor];
    const char *fix = own->fix_for_call ? own->fix_for_call(loss->call, loss->level) : NULL;
    char indices[256] = "";

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);

        if (is_good(gpu) && vendor_of(gpu) == vendor &&
            (!own->expects_call || own->expects_call(field_text(gpu, "uuid"), loss->call)) &&
            lacks(doctor, gpu, loss->call) &&
            (!loss->lacking || lacks(doctor, gpu, loss->lacking)) &&
            (!loss->having || !lacks(doctor, gpu, loss->having)))
            text_append(indices, sizeof(indices), "%s%s", *indices ? "," : "",
                        table_cell(gpu, "index", CELL_COUNT).text);
    }
    if (!*indices)
        return;
    doctor_say(doctor, loss->level, "unsupported", "unsupported on GPU %s: %s%s%s; %s", indices,
               loss->call, loss->lacking ? " and " : "", loss->lacking ? loss->lacking : "",
               loss->what);
    if (loss->level > LEVEL_NOTE)
        doctor_fix(doctor, "%s",
                   fix ? fix : "Try a newer driver. Some GPUs do not support this at all.");
}

void doctor_check_calls(const struct doctor *doctor)
{
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        for (size_t i = 0; i < COUNT_OF(losses); i++)
            check_loss(doctor, &losses[i], vendor);
        if (vendor_doctors[vendor]->check_calls)
            vendor_doctors[vendor]->check_calls(doctor);
    }
}

/* Newer drivers leave out the processes of other namespaces, and older ones give the host's PIDs.
 */
static void find_blindness(const struct doctor *doctor, char *evidence, size_t size)
{
    const json_t *gpus = gpus_of(doctor->driver);

    for (size_t i = 0; i < json_array_size(gpus) && !*evidence; i++) {
        const json_t *gpu = json_array_get(gpus, i);
        long long listed = field_integer(gpu, "processes"),
                  unseen = field_integer(gpu, "unseen_processes");

        if (!is_good(gpu))
            continue;
        /* One among several may just have ended. */
        if (2 * unseen > listed)
            text_append(evidence, size, "%lld of the %lld PIDs on GPU %lld are not in /proc",
                        unseen, listed, field_integer(gpu, "index"));
        else if (listed == 0 && !lacks(doctor, gpu, "compute_processes") &&
                 field_real(gpu, "utilization") >= SURELY_BUSY &&
                 field_real(gpu, "memory_used_bytes") >= SURELY_IN_USE)
            text_append(evidence, size, "GPU %lld is busy, but the driver lists no process",
                        field_integer(gpu, "index"));
    }
    if (!*evidence && json_is_false(json_object_get(doctor->health, "sees_caller")))
        text_append(evidence, size, "it cannot see this process");
}

void doctor_check_namespace(const struct doctor *doctor)
{
    const char *who = doctor->health ? "the daemon" : "this shell";
    long long inode = field_integer(doctor->health, "pid_namespace");
    char evidence[128] = "";
    struct stat st;

    if (!doctor->health && stat("/proc/self/ns/pid", &st) == 0)
        inode = (long long)st.st_ino;
    find_blindness(doctor, evidence, sizeof(evidence));
    if (inode == 0 || inode == HOST_PID_NAMESPACE) {
        if (*evidence) {
            doctor_say(doctor, LEVEL_WARNING, "unseen_pids",
                       "%s, so that use is recorded with no user", evidence);
            doctor_fix(doctor,
                       "If this continues, check whether /proc is mounted with hidepid, or whether "
                       "the children of a dead process have the GPU open. On WSL this is normal.");
        } else if (inode) {
            doctor_say(doctor, LEVEL_OK, "pids", "%s is in the host's PID namespace", who);
        }
        return;
    }
    if (*evidence)
        doctor_say(doctor, LEVEL_FAULT, "pid_namespace", "%s is in the wrong PID namespace: %s",
                   who, evidence);
    else
        doctor_say(doctor, LEVEL_WARNING, "own_namespace",
                   "%s is not in the host's PID namespace, so it would not see a GPU process "
                   "outside its own namespace",
                   who);
    doctor_fix(doctor, "Run gputallyd on the host, or give its container the host's PIDs "
                       "(--pid=host, or hostPID: true).");
}
