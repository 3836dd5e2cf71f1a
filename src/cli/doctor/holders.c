/* Who has a GPU's device file open: what stands in the way of a reset, or of unloading the module.
 */
#include <dirent.h>
#include <fnmatch.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "owner/proc.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_SHOWN 20

/* `vendors` has a bit for each one whose nodes count. */
static bool is_node(const char *path, unsigned vendors)
{
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        const struct vendor_doctor *own = vendor_doctors[vendor];

        for (size_t i = 0; (vendors >> vendor & 1) && i < COUNT_OF(own->device_nodes); i++)
            if (own->device_nodes[i] && fnmatch(own->device_nodes[i], path, 0) == 0)
                return true;
    }
    return false;
}

/* Reads the links only: following one could wake a file system that hangs. False if we may not. */
static bool list_devices(pid_t pid, unsigned vendors, char *devices, size_t size)
{
    const struct dirent *entry;

    DIR *folder = opendir(proc_path(pid, "fd").text);
    bool allowed = folder || errno != EACCES;
    while (folder && (entry = readdir(folder))) {
        char target[64] = "";

        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) < 0)
            allowed &= errno != EACCES;
        else if (is_node(target, vendors) && !text_in_list(devices, target))
            text_append(devices, size, "%s%s", *devices ? " " : "", target);
    }
    if (folder)
        closedir(folder);
    return allowed;
}

static void describe(struct holder *holder)
{
    struct proc proc;
    struct user user;
    struct word uid;

    text_printable(holder->devices, sizeof(holder->devices), holder->devices);
    if (proc_read(holder->pid, &proc) == 0)
        text_printable(holder->name, sizeof(holder->name), proc.name);
    if ((holder->uid = proc_uid(holder->pid)) == NO_UID)
        return;
    snprintf(uid.text, sizeof(uid.text), "%lu", (unsigned long)holder->uid);
    TEXT_COPY(holder->user, user_find_local(uid.text, &user) ? user.name : uid.text);
}

void doctor_check_holders(const struct doctor *doctor)
{
    struct notes *notes = doctor->notes;
    DIR *processes = opendir("/proc");
    const struct dirent *entry;
    unsigned vendors = 1; /* the first always, since its driver may have failed to list any GPU */
    int count = 0, hidden = 0;

    for (int vendor = 1; vendor < gpu_vendor_count; vendor++)
        vendors |= (unsigned)doctor_has_gpu_of(doctor, vendor) << vendor;

    const char *nodes = vendors > 1 ? "a GPU's device file" : vendor_doctors[0]->device_nodes[0];
    while (processes && (entry = readdir(processes))) {
        struct holder holder = {0};
        int64_t pid;

        if (integer_parse(entry->d_name, 1, INT32_MAX, &pid, NULL) < 0)
            continue;
        holder.pid = (pid_t)pid;
        doctor_begin_step(doctor);
        hidden += !list_devices(holder.pid, vendors, holder.devices, sizeof(holder.devices));
        if (!*holder.devices || count++ >= DOCTOR_MOST_HOLDERS)
            continue;
        describe(&holder);
        notes->holders[notes->holder_count++] = holder;
        if (count <= MOST_SHOWN)
            doctor_say(doctor, LEVEL_NOTE, "holder", "PID %d (%s) of %s has open: %s",
                       (int)holder.pid, holder.name, holder.user, holder.devices);
    }
    if (processes)
        closedir(processes);
    if (count > MOST_SHOWN)
        doctor_say(doctor, LEVEL_NOTE, "holder", "and %d more; --json lists up to %d",
                   count - MOST_SHOWN, DOCTOR_MOST_HOLDERS);
    /* With hidepid, other users' processes are not even listed. */
    if (geteuid() != 0)
        doctor_say(doctor, LEVEL_NOTE, "holders_unseen",
                   "%sonly root can see whether other users' processes have %s open",
                   count ? "" : "none of your processes; ", nodes);
    else if (hidden > 0)
        doctor_say(doctor, LEVEL_NOTE, "holders_unseen",
                   "%d process%s cannot be inspected, and may have %s open", hidden,
                   hidden == 1 ? "" : "es", nodes);
    else if (count == 0)
        doctor_say(doctor, LEVEL_OK, "holder", "no process has %s open", nodes);
}
