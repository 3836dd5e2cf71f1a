/* The present in a few numbers, however many GPUs there are. */
#include <stdio.h>
#include <time.h>

#include "api/live.h"
#include "api/pull.h"
#include "util/mapping.h"
#include "util/text.h"

#define ROW struct user_counts
static const struct mapping user_rows[] = {
    MAP("user", TEXT, user),
    MAP("jobs", COUNT, jobs),
    MAP("gpus", COUNT, gpus),
    MAP("idle_gpus", COUNT, idle_gpus),
    MAP("wasteful_gpus", COUNT, wasteful_gpus),
    MAP("longest_idle_seconds", MILLIONTHS, longest_idle),
    MAP("waiting_jobs", COUNT, waiting_jobs),
    MAP("waiting_gpus", COUNT, waiting_gpus),
    {0},
};

struct counting {
    const struct live *live;
    const struct viewer *viewer;
    users_counts *users;
    json_t *user_numbers, *job_numbers;
    bool failed;
};

struct gpu_counts {
    int64_t total, in_state[GPU_STATES], idle, wasteful;
};

usec_t summary_idle_time(const struct gpu_status *gpu)
{
    usec_t least = gpu_is_in_use(gpu) && gpu->tenants.count > 0 ? FOREVER : UNKNOWN;

    ARRAY_FOREACH(tenant, &gpu->tenants)
        least = min64(least, tenant->idle);
    return least;
}

/* One that is not shown as idle, though all who hold it are wasteful; or if nobody holds it, all
 * who are on it. */
static bool hides_waste(const struct live *live, const struct gpu_status *gpu)
{
    ARRAY_FOREACH(tenant, &gpu->tenants)
        if ((tenant->holds || gpu->state != STATE_HELD) && !tenant->wasteful[0])
            return false;
    return gpu_is_in_use(gpu) && gpu->tenants.count > 0 &&
           summary_idle_time(gpu) < live->config->verdict.idle_after;
}

static struct user_counts *find_user(struct counting *counting, const char *name)
{
    const struct viewer *viewer = counting->viewer;
    /* Under one name, even while some of the viewer's jobs have only a uid. */
    const char *shown = viewer->sees_all ? name : viewer_is(viewer, name) ? viewer->name : "";
    int next = (int)counting->users->count;
    int number = counting->failed ? -1 : json_number_for(counting->user_numbers, shown, next);

    if ((counting->failed = number < 0 || (number == next && !array_push(counting->users))))
        return NULL;

    struct user_counts *user = &counting->users->at[number];
    if (number == next) {
        TEXT_COPY(user->user, shown);
        user->longest_idle = UNKNOWN;
        user->waiting_jobs = user->waiting_gpus = counting->live->queue.known ? 0 : UNKNOWN;
    }
    return user;
}

static bool is_new_job(struct counting *counting, const struct job_label *label)
{
    int next = (int)json_object_size(counting->job_numbers);
    char key[3 * JOB_TEXT_SIZE];

    if (!label->id[0] || text_equal(label->scheduler, SCHEDULER_OUTSIDER))
        return false;
    snprintf(key, sizeof(key), "%s\n%s\n%s", label->scheduler, label->scope, label->id);

    int number = json_number_for(counting->job_numbers, key, next);
    counting->failed |= number < 0;
    return number == next;
}

/* A GPU counts once for a user, and as idle only if all of that user's tenants on it are. */
static void count_tenant(struct counting *counting, const struct gpu_status *gpu,
                         const struct tenant_status *tenant)
{
    struct user_counts *user = find_user(counting, tenant->label.user);
    usec_t length = gpu_is_in_use(gpu) ? tenant->idle : UNKNOWN;
    bool idle = length >= counting->live->config->verdict.idle_after;

    if (!user)
        return;
    user->jobs += is_new_job(counting, &tenant->label);
    user->longest_idle = max64(user->longest_idle, length);
    if (user->last_gpu != gpu) {
        user->last_gpu = gpu;
        user->gpus++;
        user->idle_gpus += user->last_is_idle = idle;
        user->wasteful_gpus += !idle && tenant->wasteful[0];
    } else if (user->last_is_idle && !idle) {
        user->last_is_idle = false;
        user->idle_gpus--;
    }
}

static int by_waste(const void *left, const void *right)
{
    const struct user_counts *a = left, *b = right;

    if (a->idle_gpus != b->idle_gpus)
        return a->idle_gpus > b->idle_gpus ? -1 : 1;
    if (a->gpus != b->gpus)
        return a->gpus > b->gpus ? -1 : 1;
    if (a->waiting_gpus != b->waiting_gpus)
        return a->waiting_gpus > b->waiting_gpus ? -1 : 1;
    return *a->user && *b->user ? strcmp(a->user, b->user) : !*a->user - !*b->user;
}

int summary_count_users(const struct live *live, const struct viewer *viewer, users_counts *users)
{
    struct counting counting = {live, viewer, users, json_object(), json_object(), false};
    struct user_counts *user;

    ARRAY_FOREACH(node, &live->nodes)
        ARRAY_FOREACH(gpu, &(*node)->gpus)
            ARRAY_FOREACH(tenant, &gpu->tenants)
                count_tenant(&counting, gpu, tenant);
    ARRAY_FOREACH(row, &live->queue.rows) {
        if (live->queue.known && row->jobs > 0 && (user = find_user(&counting, row->user))) {
            user->waiting_jobs += row->jobs;
            user->waiting_gpus += row->gpus;
        }
    }
    if (users->count > 0)
        qsort(users->at, users->count, sizeof(*users->at), by_waste);
    json_decref(counting.user_numbers);
    json_decref(counting.job_numbers);
    return counting.failed ? -1 : 0;
}

/* Of `count` nodes from the `first`. */
static json_t *gpus_json(const struct live *live, size_t first, size_t count)
{
    struct object object = object_new();
    struct gpu_counts counts = {0};

    for (size_t i = first; i < first + count; i++) {
        ARRAY_FOREACH(gpu, &live->nodes.at[i]->gpus) {
            counts.total++;
            counts.in_state[gpu->state]++;
            counts.idle += summary_idle_time(gpu) >= live->config->verdict.idle_after;
            counts.wasteful += hides_waste(live, gpu);
        }
    }
    object_set(&object, "total", json_integer(counts.total));
    for (int state = 0; state < GPU_STATES; state++)
        object_set(&object, gpu_state_names[state], json_integer(counts.in_state[state]));
    object_set(&object, "idle", json_integer(counts.idle));
    object_set(&object, "wasteful", json_integer(counts.wasteful));
    return object_done(&object);
}

/* In the middle of an upgrade there may be thousands, so the first stands for all. */
static void add_other_releases(json_t **problems, const struct live *live)
{
    const struct node_status *first = NULL;
    size_t count = 0;
    struct error line;

    ARRAY_FOREACH(node, &live->nodes)
        if (strstr((*node)->problem, PULL_RELEASES_DIFFER) && count++ == 0)
            first = *node;
    if (!first)
        return;
    TEXT_COPY(line.text, first->name[0] ? first->name : first->address);
    if (count > 1)
        text_append(line.text, sizeof(line.text), " and %zu more", count - 1);
    text_append(line.text, sizeof(line.text), ": %s", strstr(first->problem, PULL_RELEASES_DIFFER));
    array_add(problems, json_text(line.text));
}

static json_t *utc_offset_json(void)
{
    time_t now = clock_wall() / SECOND;
    struct tm local;

    return json_integer(localtime_r(&now, &local) ? local.tm_gmtoff : 0);
}

json_t *summary_json(const struct live *live, const struct viewer *viewer)
{
    const char *texts[] = {live->driver_problem, live->ledger_problem, live->hub_problem,
                           live->warning, live->queue.stale ? live->queue.problem : NULL};
    json_t *nodes = live_nodes_json(live), *users = json_array(), *problems = json_array(), *node;
    struct object object = object_new();
    users_counts counts = {0};
    size_t i;

    object.failed = summary_count_users(live, viewer, &counts) < 0;
    ARRAY_FOREACH(user, &counts)
        array_add(&users, mapping_json(user_rows, user));
    array_free(&counts);
    json_array_foreach(nodes, i, node)
        object.failed |= json_object_set_new(node, "gpus", gpus_json(live, i, 1)) < 0;
    for (i = 0; i < COUNT_OF(texts); i++)
        if (*text_or_empty(texts[i]))
            array_add(&problems, json_string(texts[i]));
    add_other_releases(&problems, live);
    object_set(&object, "role", json_string(live->is_hub ? "hub" : "node"));
    object_set(&object, "name", json_text(live->name));
    object_set(&object, "version", json_string(GPUTALLY_VERSION));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "utc_offset_seconds", utc_offset_json());
    object_set(&object, "private", json_boolean(live->config->privacy.private));
    object_set(&object, "viewer",
               json_pack("{s:o, s:b}", "user", json_text(viewer->name), "admin", viewer->admin));
    object_set(&object, "idle_after_seconds", json_seconds(live->config->verdict.idle_after, true));
    object_set(&object, "gpus", gpus_json(live, 0, live->nodes.count));
    object_set(&object, "nodes", nodes);
    object_set(&object, "users", users);
    object_set(&object, "problems", problems);
    return object_done(&object);
}
