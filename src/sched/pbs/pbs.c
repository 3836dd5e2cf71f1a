/* OpenPBS, PBS Pro and Torque. Only their cgroups are known; `begin` and `end` do the rest. */
#include <string.h>

#include "cli/schedulers.h"
#include "owner/schedulers.h"
#include "sched/schedulers.h"
#include "util/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SERVICE "pbs_jobs.service"

static int match_cgroup(const char *const *part, struct cgroup_place *place)
{
    /* A site may rename the service, but "jobs" is too common a word to go by alone. */
    bool pbs = (cgroup_name_ends(part[0], ".service") && text_equal(part[1], "jobid")) ||
               (text_equal(part[0], SERVICE) && text_equal(part[1], "jobs"));
    int job = pbs ? 2 : 1;
    const char *id = part[job];

    if (!pbs && !text_equal(part[0], "torque"))
        return 0;
    if (strspn(id, DIGITS) == 0 || id[strspn(id, DIGITS LETTERS ".-_[]")] ||
        !TEXT_COPY(place->id, id))
        return 0;
    return job + 1;
}

const struct scheduler_owners pbs_owners = {"pbs", match_cgroup, .service = SERVICE,
                                            .searches_cgroup = true};
const struct scheduler pbs_queue = {.name = "pbs"};
const struct scheduler_cli pbs_cli = {.name = "pbs"};
