#include "owner/census.h"

#include "owner/schedulers.h"
#include "owner/tally.h"
#include "util/text.h"

/* A job's root begins as a copy of the scheduler's daemon, under the name of whichever thread
 * forked it. It then takes its own name, and sets its title once it has been told its job. */
#define TIME_TO_EXEC  (2 * SECOND)
#define TIME_TO_TITLE (2 * MINUTE)
#define MOST_WATCHED  256
#define MOST_LINEAGE  32

/* A PID that is worth another look. */
struct watched {
    pid_t pid;
    usec_t until;
    int64_t runtime; /* proc_runtime() at the last look */
};

struct census {
    struct roster roster;
    ARRAY(struct tally *) tallies;
    ARRAY(struct watched) watched;
    uint64_t follows;
    usec_t tidied_at;
    bool started; /* the first look at /proc is over */
};

struct census *census_create(void)
{
    return calloc(1, sizeof(struct census));
}

void census_destroy(struct census *census)
{
    if (!census)
        return;
    ARRAY_FOREACH(tally, &census->tallies)
        tally_destroy(*tally);
    array_free(&census->tallies);
    array_free(&census->watched);
    roster_free(&census->roster);
    free(census);
}

static struct tally **find(const struct census *census, const char *scheduler, const char *id)
{
    ARRAY_FOREACH(tally, &census->tallies)
        if (text_equal((*tally)->id, id) && text_equal((*tally)->scheduler, scheduler))
            return tally;
    return NULL;
}

static struct tally *find_or_add(struct census *census, const char *scheduler, const char *id,
                                 struct error *err)
{
    struct tally **known = find(census, scheduler, id), *tally;

    if (known)
        return *known;
    if (array_reserve(&census->tallies, 1) < 0) {
        error_memory(err);
        return NULL;
    }
    if ((tally = tally_create(scheduler, id, err)))
        census->tallies.at[census->tallies.count++] = tally;
    return tally;
}

static void drop(struct census *census, size_t index)
{
    tally_destroy(census->tallies.at[index]);
    array_remove(&census->tallies, index, 1);
}

static void offer(struct census *census, const struct proc *proc)
{
    struct kinship kin = roster_kinship(proc);

    ARRAY_FOREACH(tally, &census->tallies) {
        int depth = family_depth(&(*tally)->family, &kin);

        if (depth >= 0)
            family_add(&(*tally)->family, proc, depth);
    }
}

/* The family of the job that the process is at the top of, or NULL. */
static struct family *take_root(struct census *census, const struct proc *proc)
{
    struct tally *tally = NULL;
    char id[OWNER_ID_SIZE];

    for (size_t i = 0; !tally && owner_schedulers[i]; i++)
        if (owner_schedulers[i]->is_job_root && owner_schedulers[i]->is_job_root(proc, id))
            tally = find_or_add(census, owner_schedulers[i]->name, id, NULL);
    if (!tally)
        return NULL;
    /* A task has its root's name and title until it execs, but is no root. */
    if (!family_find(&tally->family, proc->id))
        family_add(&tally->family, proc, 0);
    return &tally->family;
}

static usec_t worth_watching_until(const struct proc *proc)
{
    for (size_t i = 0; owner_schedulers[i]; i++) {
        const char *prefix = owner_schedulers[i]->root_prefix;

        if (prefix && text_after(proc->name, prefix) && proc_uid(proc->id.pid) == 0)
            return proc->id.start + TIME_TO_TITLE;
    }
    return proc->id.start + TIME_TO_EXEC;
}

static void watch(struct census *census, pid_t pid, usec_t until)
{
    usec_t left = until - clock_boot();
    struct watched *entry;

    /* A burst of births must neither be read twice over, nor crowd out a likely job's root. */
    if (left <= 0 || (census->watched.count >= MOST_WATCHED && left <= TIME_TO_EXEC))
        return;
    if ((entry = array_push(&census->watched)))
        *entry = (struct watched){pid, until, -1};
}

static void on_issued(struct pid_range range, void *arg)
{
    struct census *census = arg;

    ARRAY_FOREACH(tally, &census->tallies)
        family_disown(&(*tally)->family, range);
}

static void on_born(const struct proc *proc, void *arg)
{
    offer(arg, proc);
    if (!take_root(arg, proc))
        watch(arg, proc->id.pid, worth_watching_until(proc));
}

static void on_missing(pid_t pid, void *arg)
{
    watch(arg, pid, clock_boot() + TIME_TO_EXEC / 2);
}

static void take_births(struct census *census)
{
    static const struct roster_visitor visitor = {on_issued, on_born, on_missing};

    roster_update(&census->roster, &visitor, census);
    if (!census->started)
        ARRAY_FOREACH(tally, &census->tallies)
            family_gather(&(*tally)->family, &census->roster);
    census->started = true;
}

/* Returns whether to go on watching. */
static bool look_again(struct census *census, struct watched *entry, usec_t now)
{
    int64_t runtime = proc_runtime(entry->pid);
    struct family *family;
    struct proc proc;

    /* One that has not run has changed neither its name nor its title. */
    if (runtime >= 0 && runtime == entry->runtime && now < entry->until)
        return true;
    if (runtime < 0 || proc_read(entry->pid, &proc) < 0)
        return now < entry->until && !roster_find(&census->roster, entry->pid);
    entry->runtime = runtime;
    if (roster_add(&census->roster, &proc))
        offer(census, &proc);
    if (!(family = take_root(census, &proc)))
        return now < worth_watching_until(&proc);
    family_gather(family, &census->roster);
    return false;
}

static void look_at_watched(struct census *census, usec_t now)
{
    size_t kept = 0;

    ARRAY_FOREACH(entry, &census->watched)
        if (look_again(census, entry, now))
            census->watched.at[kept++] = *entry;
    census->watched.count = kept;
}

void census_update(struct census *census)
{
    usec_t now = clock_boot();

    look_at_watched(census, now);
    take_births(census);
    if (now - census->tidied_at < MINUTE)
        return;
    census->tidied_at = now;
    for (size_t i = census->tallies.count; i-- > 0;)
        if (!tally_tidy(census->tallies.at[i], now))
            drop(census, i);
}

int census_follow(struct census *census, const char *scheduler, const char *id, struct proc_id root,
                  struct error *err)
{
    struct tally *tally;
    struct proc proc;

    take_births(census);
    if (proc_read(root.pid, &proc) < 0 || proc.id.start != root.start)
        return error_set(err, "process %d has gone", (int)root.pid);
    if (proc.thread)
        return error_set(err, "%d is a thread, not a process", (int)root.pid);
    if (!(tally = find_or_add(census, scheduler, id, err)))
        return -1;
    if (!family_add(&tally->family, &proc, 0))
        return error_memory(err);
    tally->followed = ++census->follows;
    family_gather(&tally->family, &census->roster);
    return 0;
}

void census_note(struct census *census, const struct owner *owner)
{
    struct proc root = owner->proc, parent;
    struct tally *tally;

    if (owner->kind != OWNER_JOB || !*owner->id)
        return;
    take_births(census);
    tally = find_or_add(census, owner->scheduler, owner->id, NULL);
    if (!tally || family_find(&tally->family, root.id))
        return;
    /* Its ancestors within the job's cgroup are the job's too, and so are their descendants. */
    if (tally_try_cgroup(tally, &root))
        for (int i = 0; i < MOST_LINEAGE && proc_read_parent(&root, &parent); i++, root = parent)
            if (!tally_try_cgroup(tally, &parent))
                break;
    family_add(&tally->family, &root, 0);
    family_gather(&tally->family, &census->roster);
}

/* For a birth that was missed, as when the PIDs went full circle between two looks. */
static void offer_lineage(struct census *census, const struct proc *proc)
{
    struct proc line[MOST_LINEAGE] = {*proc};
    size_t count = 1;

    while (count < MOST_LINEAGE && proc_read_parent(&line[count - 1], &line[count]))
        count++;
    while (count-- > 0)
        offer(census, &line[count]);
}

static const struct tally *nearest_followed(const struct census *census, struct proc_id id)
{
    const struct tally *best = NULL;
    int depth = 0;

    ARRAY_FOREACH(each, &census->tallies) {
        const struct tally *tally = *each;
        const struct member *member = tally->followed ? family_find(&tally->family, id) : NULL;

        if (member && (!best || member->depth < depth ||
                       (member->depth == depth && tally->followed > best->followed))) {
            best = tally;
            depth = member->depth;
        }
    }
    return best;
}

bool census_family_of(struct census *census, const struct proc *proc, const char **scheduler,
                      const char **id)
{
    const struct tally *tally;
    bool any = false;

    ARRAY_FOREACH(each, &census->tallies)
        any = any || (*each)->followed;
    if (!any)
        return false;
    take_births(census);
    if (!nearest_followed(census, proc->id))
        offer_lineage(census, proc);
    if (!(tally = nearest_followed(census, proc->id)))
        return false;
    *scheduler = tally->scheduler;
    *id = tally->id;
    return true;
}

bool census_read(struct census *census, const char *scheduler, const char *id,
                 struct census_reading *reading)
{
    struct tally **found = find(census, scheduler, id);

    if (!found)
        return false;

    struct tally *tally = *found;
    tally_read(tally);
    /* The last member may have left an orphan since the last update. */
    if (tally->reading.processes == 0) {
        take_births(census);
        if (family_alive(&tally->family) > 0)
            tally_read(tally);
    }
    *reading = tally->reading;
    return true;
}

bool census_suspended(struct census *census, const char *scheduler, const char *id,
                      bool roots_run_on)
{
    struct tally **found = find(census, scheduler, id);

    return found && tally_suspended(*found, roots_run_on);
}

void census_forget(struct census *census, const char *scheduler, const char *id)
{
    struct tally **found = find(census, scheduler, id);

    if (found)
        drop(census, (size_t)(found - census->tallies.at));
}
