/* HTCondor's processes tell no job id, so they are known by their starter, or by their slot. */
#include <string.h>

#include "owner/schedulers.h"
#include "sched/condor/starter.h"
#include "util/text.h"

/* The path of EXECUTE and then the slot's name, with '_' for each '/', and in some versions with
 * "condor" before them or ".slice" after. The slot stands for the job's id. */
static int match_cgroup(const char *const *part, struct cgroup_place *place)
{
    const char *name = part[0], *at = strchr(name, '@'), *slot = NULL;

    if (*name != '_' && !text_after(name, "condor_"))
        return 0;
    for (const char *next = name; at && (next = strstr(next, "_slot")) && next < at;)
        slot = ++next;

    size_t length = slot ? strlen("slot") + strspn(slot + strlen("slot"), DIGITS "_") : 0;
    if (!slot || slot + length != at || length >= sizeof(place->id))
        return 0;
    memcpy(place->id, slot, length);
    return 1;
}

static bool find(struct owner *owner)
{
    struct proc_id starter;

    if (!starter_above(&owner->proc, &starter))
        return false;
    owner->starter = starter;
    return true;
}

const struct scheduler_owners condor_owners = {"condor", match_cgroup, .find = find};
