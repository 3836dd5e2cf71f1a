/* A scheduler for tests. Job N runs below a process of root's whose program is called toy-N. */
#include "owner/schedulers.h"
#include "util/text.h"

static bool find(struct owner *owner)
{
    struct proc proc = owner->proc;

    for (int i = 0; i < PROC_MOST_ANCESTORS && proc_read_parent(&proc, &proc); i++) {
        const char *id = text_after(proc.name, "toy-");

        if (id && owner_is_host_root(&proc, proc.name) &&
            proc_runs_program(proc.id.pid, proc.name) == 1) {
            TEXT_COPY(owner->id, id);
            owner->root = proc.id;
            return true;
        }
    }
    return false;
}

const struct scheduler_owners toy_owners = {"toy", .find = find};
