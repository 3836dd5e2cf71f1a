/* The running jobs. Whatever is missing, old or contradicted makes a job's use unknown. */
#include "policy/snapshot.h"

#include "core/verdict.h"
#include "util/json.h"
#include "util/names.h"
#include "util/text.h"

/* How old a node's evidence may be, beyond the hub's own interval. */
#define FRESH MINUTE
/* A run's start may be learnt again, a little later than at first. */
#define SAME_START SECOND

bool policy_governs(const struct config *config, bool is_node, const char *scheduler)
{
    const struct scheduler *queue = scheduler_find(scheduler);
    bool named = text_equal(scheduler, config->policy.scheduler);

    return is_node ? !named && !(queue && queue->stop) : named;
}

enum policy_stop policy_way_to_stop(const struct policy_settings *settings,
                                    const struct scheduler *scheduler)
{
    return settings->stop_by == STOP_AS_USUAL ? scheduler->usual_stop
                                              : (enum policy_stop)settings->stop_by;
}

bool policy_exempts(const struct policy_settings *settings, const char *user, const char *account,
                    const char *partitions, const char *qos)
{
    char list[CONFIG_TEXT_SIZE], *rest = NULL;

    if (names_have(settings->exempt_users, user) ||
        names_have(settings->exempt_accounts, account) || names_have(settings->exempt_qos, qos))
        return true;
    if (!*partitions || !settings->exempt_partitions[0])
        return false;
    TEXT_COPY(list, partitions);
    for (char *word = strtok_r(list, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        if (!names_have(settings->exempt_partitions, word))
            return false;
    return true;
}

int snapshot_user(struct snapshot *snapshot, const char *name)
{
    return json_number_for(snapshot->user_numbers, name,
                           (int)json_object_size(snapshot->user_numbers));
}

/* A node's GPUs come together in the status. */
static int place_of(struct snapshot *snapshot, const struct gpu_status *gpu)
{
    struct site site = {*gpu->place ? gpu->place : gpu->node, gpu->name};

    for (size_t i = snapshot->sites.count;
         i-- > 0 && text_equal(snapshot->sites.at[i].node, site.node);)
        if (text_equal(snapshot->sites.at[i].model, site.model))
            return (int)i;

    struct section_match match = {{[SECTION_MODEL] = site.model}};
    struct policy_place place = {.cap = rules_cap(snapshot->host->config, &match)};
    if (array_put(&snapshot->places, place) < 0 || array_put(&snapshot->sites, site) < 0)
        return -1;
    return (int)snapshot->sites.count - 1;
}

/* A node that has died shows its last jobs for as long as it is away. */
static bool has_ended_unseen(const struct snapshot *snapshot, const struct gpu_status *gpu,
                             const struct tenant_status *tenant)
{
    if (gpu->state != STATE_STALE || snapshot->host->is_node ||
        !listing_covers(snapshot->listing, tenant->label.scope))
        return false;

    struct job_label label = tenant->label;
    const struct listed_job *listed = listing_find(snapshot->listing, label.scope, label.id);
    if (!listed)
        return true;
    /* Only the run matters here, and not whether the names of its owner agree. */
    TEXT_COPY(label.user, listed->user);
    label.uid = UNKNOWN;
    return listed->state < LISTED_RUNNING ||
           (listed->state == LISTED_RUNNING &&
            !listing_confirm(snapshot->listing, &label, tenant->start, NULL));
}

static int read_gpu(struct snapshot *snapshot, const struct gpu_status *gpu)
{
    const struct policy_host *host = snapshot->host;
    int place = -1;

    /* Whoever waits for the GPUs of a node that has missed a pull still waits. */
    bool counts = gpu->state == STATE_STALE ? !host->is_node : gpu->state != STATE_FAILED;
    if (counts && !gpu->excluded) {
        if ((place = place_of(snapshot, gpu)) < 0)
            return -1;
        snapshot->places.at[place].total++;
    }
    if (place >= 0 && gpu->state == STATE_FREE) {
        if (array_put(&snapshot->free_gpus, ((struct free_gpu){gpu->uuid, place})) < 0)
            return -1;
        snapshot->places.at[place].free++;
    }
    ARRAY_FOREACH(tenant, &gpu->tenants)
        if (tenant->label.id[0] &&
            policy_governs(host->config, host->is_node, tenant->label.scheduler) &&
            !has_ended_unseen(snapshot, gpu, tenant) &&
            array_put(&snapshot->tenancies, ((struct tenancy){gpu, tenant, place, 0})) < 0)
            return -1;
    return 0;
}

static int by_job(const struct tenancy *one, const struct tenancy *other)
{
    const struct job_label *a = &one->tenant->label, *b = &other->tenant->label;
    int order = strcmp(a->id, b->id);

    order = order ? order : strcmp(a->scope, b->scope);
    return order ? order : strcmp(a->scheduler, b->scheduler);
}

static int by_job_and_place(const void *left, const void *right)
{
    const struct tenancy *a = left, *b = right;
    int order = by_job(a, b);

    order = order ? order : strcmp(a->gpu->node, b->gpu->node);
    return order ? order : a->place - b->place;
}

static void shorten(struct policy_spell *spell, struct policy_spell part)
{
    spell->since = max64(spell->since, part.since);
    spell->length = min64(spell->length, part.since ? part.length : UNKNOWN);
}

static size_t count_guests(const struct gpu_status *gpu)
{
    size_t count = 0;

    ARRAY_FOREACH(tenant, &gpu->tenants)
        count += !tenant->holds;
    return count;
}

static void weigh(const struct snapshot *snapshot, const struct tenancy *tenancy,
                  struct policy_job *job)
{
    const struct tenant_status *tenant = tenancy->tenant;
    usec_t fresh = FRESH + (snapshot->host->is_node ? 0 : snapshot->host->config->hub.interval);
    struct policy_spell idle = tenant->evidence.idle;
    bool answers = gpu_is_in_use(tenancy->gpu);
    bool blind = text_equal(tenant->evidence.verdict, verdict_name(VERDICT_UNKNOWN));
    bool measured = answers && tenant->idle != UNKNOWN && idle.since && idle.length != UNKNOWN &&
                    snapshot->now - (idle.since + idle.length) <= fresh;

    job->known &= measured && !blind && (job->outsider || tenant->holds);
    if (tenant->evidence.outside)
        job->company = COMPANY_OUTSIDE;
    else if (!job->outsider && !job->company && count_guests(tenancy->gpu) > 0)
        job->company = COMPANY_GUEST;
    job->stalled = min64(job->stalled, max64(tenant->evidence.stalled, idle.length));
    job->measured_until = max64(job->measured_until, idle.since + idle.length);
    job->blind |= answers && blind;
    job->used |= tenant->evidence.used != 0;
    job->unworked = min64(job->unworked, tenant->idle);
    shorten(&job->idle, idle);
    shorten(&job->cpu, tenant->evidence.cpu);
    if (measured && idle.length > job->idlest.length)
        job->idlest = idle;
}

static void add_share(struct snapshot *snapshot, const struct tenancy *tenancy,
                      struct policy_job *job)
{
    if (!tenancy->tenant->holds && !job->outsider)
        return;
    job->gpus++;

    /* A scheduler gives a GPU out whoever is on it, and a node does not. */
    size_t ignored = snapshot->host->is_node ? 0 : count_guests(tenancy->gpu);
    if (tenancy->place < 0 || tenancy->gpu->tenants.count - ignored > 1)
        return;
    if (job->share_count == 0 || job->shares[job->share_count - 1].place != tenancy->place) {
        snapshot->shares.at[snapshot->shares.count++] =
            (struct policy_share){.place = tenancy->place};
        job->share_count++;
    }
    snapshot->shares.at[snapshot->shares.count - 1].gpus++;
}

static int add_job(struct snapshot *snapshot, const struct subject *subject, struct policy_job *job)
{
    json_t *same_id = json_object_get(snapshot->jobs_by_id, subject->id);

    if (!same_id &&
        json_object_set_new_nocheck(snapshot->jobs_by_id, subject->id, same_id = json_array()) < 0)
        return -1;
    if ((job->user = snapshot_user(snapshot, subject->user)) < 0 ||
        json_array_append_new(same_id, json_integer((json_int_t)snapshot->jobs.count)) < 0)
        return -1;
    return array_put(&snapshot->jobs, *job) < 0 ? -1 : array_put(&snapshot->subjects, *subject);
}

/* The scheduler must know this very run, and know of no part that we do not see. */
static void confirm(const struct snapshot *snapshot, const struct tenant_status *tenant,
                    struct subject *subject, struct policy_job *job)
{
    const struct policy_settings *settings = job->settings;
    const struct job_label *label = &tenant->label;
    const struct listed_job *listed = subject->listed;

    job->exempt =
        policy_exempts(settings, label->user, label->account, label->partition, label->qos);
    job->known &= listed != NULL;
    job->blind &= listed && snapshot->now - subject->start >= settings->idle_warn;
    if (!listed)
        return;
    subject->user = *listed->user ? listed->user : subject->user;
    subject->partition = *listed->partition ? listed->partition : subject->partition;
    job->exempt |=
        policy_exempts(settings, listed->user, listed->account, listed->partition, listed->qos);
    job->stoppable = snapshot->host->scheduler->stop && !listed->indirect &&
                     (!snapshot->host->is_node || tenant->evidence.leased);
    if (max64(label->nodes, listed->nodes) > subject->nodes || listed->gpus > job->gpus ||
        (!listed->gpus && !snapshot->host->is_node && !tenant->evidence.assigned)) {
        job->blind |= job->known && job->idle.length >= settings->idle_warn;
        job->known = false;
        job->gpus = (int)max64(job->gpus, min64(listed->gpus, UINT16_MAX));
    }
}

/* The scheduler's word comes first, since a job can be moved while it runs. */
static int find_rules(struct snapshot *snapshot, const struct tenancy *first,
                      const struct tenancy *end, const struct listed_job *listed,
                      struct policy_job *job)
{
    const struct config *config = snapshot->host->config;
    const struct job_label *label = &first->tenant->label;
    struct section_match match = {{
        [SECTION_PARTITION] = listed && *listed->partition ? listed->partition : label->partition,
        [SECTION_ACCOUNT] = listed && *listed->account ? listed->account : label->account,
        [SECTION_QOS] = listed && *listed->qos ? listed->qos : label->qos,
    }};

    job->cap = rules_cap(config, &match);
    for (const struct tenancy *tenancy = first; tenancy < end; tenancy++)
        if (rules_take_model(&snapshot->rules, config, match, tenancy->gpu->name, &job->settings) <
            0)
            return -1;
    return 0;
}

static int read_job(struct snapshot *snapshot, struct tenancy *first, const struct tenancy *end)
{
    const struct job_label *label = &first->tenant->label;
    struct subject subject = {.scheduler = label->scheduler,
                              .scope = label->scope,
                              .id = label->id,
                              .alias = label->alias,
                              .user = label->user,
                              .node = first->gpu->node,
                              .partition = label->partition,
                              .start = FOREVER,
                              .name = label->name,
                              .key = first->tenant->key};
    struct policy_job job = {.shares = snapshot->shares.at + snapshot->shares.count,
                             .outsider = text_equal(label->scheduler, SCHEDULER_OUTSIDER),
                             .known = true,
                             .idle.length = FOREVER,
                             .cpu.length = FOREVER,
                             .unworked = FOREVER,
                             .recent = snapshot->recents.at + snapshot->recents.count,
                             .recent_count = (int)(end - first),
                             .stalled = FOREVER};
    bool spins = false;

    for (struct tenancy *tenancy = first; tenancy < end; tenancy++) {
        tenancy->job = (int)snapshot->jobs.count;
        subject.nodes += tenancy == first || !text_equal(tenancy->gpu->node, tenancy[-1].gpu->node);
        subject.start = min64(subject.start, tenancy->tenant->start);
        weigh(snapshot, tenancy, &job);
        add_share(snapshot, tenancy, &job);
        snapshot->recents.at[snapshot->recents.count++] = tenancy->tenant->evidence.recent;
        spins |= tenancy->tenant->evidence.stalled > 0;
    }
    job.stalled = spins ? job.stalled : 0;
    subject.listed = listing_confirm(snapshot->listing, label, subject.start, NULL);
    if (find_rules(snapshot, first, end, subject.listed, &job) < 0)
        return -1;
    confirm(snapshot, first->tenant, &subject, &job);
    return add_job(snapshot, &subject, &job);
}

/* What runs where no node of ours sees it still counts toward its user's cap. */
static int add_unseen(struct snapshot *snapshot)
{
    const char *name = snapshot->host->scheduler->name;

    ARRAY_FOREACH(listed, &snapshot->listing->jobs) {
        if ((listed->state != LISTED_RUNNING && listed->state != LISTED_IN_BETWEEN) ||
            snapshot_find(snapshot, name, listed->scope, listed->id, FOREVER) >= 0)
            continue;

        struct subject subject = {name,
                                  listed->scope,
                                  listed->id,
                                  "",
                                  listed->user,
                                  "",
                                  listed->partition,
                                  .start = listed->start};
        struct section_match match = rules_match_of(listed);
        struct policy_job job = {
            .settings = &snapshot->host->config->policy,
            .cap = rules_cap(snapshot->host->config, &match),
            .gpus = listed->state == LISTED_RUNNING ? (int)min64(listed->gpus, UINT16_MAX) : 0,
            .exempt = policy_exempts(&snapshot->host->config->policy, listed->user, listed->account,
                                     listed->partition, listed->qos)};
        if (add_job(snapshot, &subject, &job) < 0)
            return -1;
    }
    return 0;
}

int snapshot_read_status(struct snapshot *snapshot, const gpu_statuses *gpus, struct error *err)
{
    if (!(snapshot->user_numbers = json_object()) || !(snapshot->jobs_by_id = json_object()))
        return error_memory(err);
    ARRAY_FOREACH(gpu, gpus)
        if (read_gpu(snapshot, gpu) < 0)
            return error_memory(err);
    /* Jobs point into these two, which must therefore never move. */
    if (array_reserve(&snapshot->shares, snapshot->tenancies.count + 1) < 0 ||
        array_reserve(&snapshot->recents, snapshot->tenancies.count + 1) < 0)
        return error_memory(err);
    if (snapshot->tenancies.count > 1)
        qsort(snapshot->tenancies.at, snapshot->tenancies.count, sizeof(struct tenancy),
              by_job_and_place);
    for (size_t first = 0, end = 0; first < snapshot->tenancies.count; first = end) {
        struct tenancy *all = snapshot->tenancies.at;

        while (end < snapshot->tenancies.count && by_job(&all[first], &all[end]) == 0)
            end++;
        if (read_job(snapshot, &all[first], &all[end]) < 0)
            return error_memory(err);
    }
    return !snapshot->host->is_node && add_unseen(snapshot) < 0 ? error_memory(err) : 0;
}

int snapshot_find(const struct snapshot *snapshot, const char *scheduler, const char *scope,
                  const char *id, usec_t start)
{
    const json_t *number;
    size_t i;

    json_array_foreach(json_object_get(snapshot->jobs_by_id, id), i, number) {
        const struct subject *subject = &snapshot->subjects.at[json_integer_value(number)];

        if (text_equal(subject->scheduler, scheduler) && subject->start <= start + SAME_START &&
            (!*scope || !*subject->scope || text_equal(subject->scope, scope)))
            return (int)json_integer_value(number);
    }
    return -1;
}

/* No request for a lease passes an earlier one that waits for the same GPUs. */
static struct backfill backfill_of(const struct snapshot *snapshot)
{
    if (snapshot->host->is_node)
        return (struct backfill){.window = FOREVER, .depth = 0};
    return snapshot->nodes.count ? snapshot->listing->backfill : (struct backfill){0};
}

struct policy_input snapshot_input(const struct snapshot *snapshot)
{
    return (struct policy_input){.settings = &snapshot->host->config->policy,
                                 .sections = &snapshot->host->config->sections,
                                 .now = snapshot->now,
                                 .users = (int)json_object_size(snapshot->user_numbers),
                                 .places = snapshot->places.at,
                                 .place_count = (int)snapshot->places.count,
                                 .reaches = snapshot->reaches.at,
                                 .reach_count = (int)snapshot->reaches.count,
                                 .jobs = snapshot->jobs.at,
                                 .job_count = (int)snapshot->jobs.count,
                                 .nodes = snapshot->nodes.at,
                                 .node_count = (int)snapshot->nodes.count,
                                 .backfill = backfill_of(snapshot),
                                 .bystanders = snapshot->bystanders.at,
                                 .bystander_count = (int)snapshot->bystanders.count,
                                 .waiters = snapshot->waiters.at,
                                 .waiter_count = (int)snapshot->waiters.count};
}

void snapshot_free(struct snapshot *snapshot)
{
    ARRAY_FOREACH(reach, &snapshot->reaches)
        free((void *)reach->places);
    json_decref(snapshot->user_numbers);
    json_decref(snapshot->jobs_by_id);
    rules_free(&snapshot->rules);
    array_free(&snapshot->places);
    array_free(&snapshot->sites);
    array_free(&snapshot->jobs);
    array_free(&snapshot->subjects);
    array_free(&snapshot->waiters);
    array_free(&snapshot->pending);
    array_free(&snapshot->tenancies);
    array_free(&snapshot->shares);
    array_free(&snapshot->recents);
    array_free(&snapshot->free_gpus);
    array_free(&snapshot->reaches);
    array_free(&snapshot->nodes);
    array_free(&snapshot->bystanders);
}
