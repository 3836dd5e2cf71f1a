/* Each node's present state, as it last gave it. */
#include <stdio.h>

#include "api/pull.h"
#include "hub/hub.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_GPUS 512 /* on a node, MIG instances included */
#define LATENESS  (10 * SECOND)

static void forget_texts(struct node_status *status)
{
    free(status->text);
    free(status->masked_text);
    status->text = status->masked_text = NULL;
}

static void forget_leases(struct member *member)
{
    json_decref(member->leases);
    member->leases = NULL;
    array_free(&member->waiting.rows);
}

static void forget_state(struct member *member)
{
    gpu_statuses_free(&member->status.gpus);
    forget_texts(&member->status);
    forget_leases(member);
}

static void release_list(struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        forget_state(&members[i]);
    free(members);
}

void members_release(struct hub *hub)
{
    release_list(hub->members.at, hub->members.count);
    memset(&hub->members, 0, sizeof(hub->members));
}

static int add_member(const char *address, void *arg)
{
    struct hub *hub = arg;
    struct member *member = array_push(&hub->members);

    if (!member)
        return -1;
    TEXT_COPY(member->status.address, address);
    TEXT_COPY(member->status.problem, NODE_NOT_ASKED);
    member->status.stale = true;
    return 0;
}

int members_list(struct hub *hub, struct error *err)
{
    struct member *old = hub->members.at;
    size_t count = hub->members.count;

    memset(&hub->members, 0, sizeof(hub->members));

    int result = collector_each_address(hub->list.text, add_member, hub, err);
    for (size_t i = 0; i < count; i++) {
        ARRAY_FOREACH(member, &hub->members) {
            if (!text_equal(member->status.address, old[i].status.address))
                continue;
            *member = old[i];
            old[i] = (struct member){0};
            break;
        }
    }
    release_list(old, count);
    return result < 0 ? -1 : 0;
}

static void make_stale(struct member *member)
{
    member->status.stale = true;
    ARRAY_FOREACH(gpu, &member->status.gpus)
        gpu_status_make_stale(gpu, member->status.problem);
    forget_texts(&member->status);
    forget_leases(member);
}

void members_fail(struct member *member, const char *problem)
{
    struct node_status *status = &member->status;

    /* A node that is being upgraded is first stale for being down. */
    if (!member->logged ||
        (strstr(problem, PULL_RELEASES_DIFFER) && !text_equal(problem, status->problem)))
        log_warning("%s%s%s is stale: %s", status->name, status->name[0] ? " at " : "",
                    status->address, problem);
    member->logged = true;
    TEXT_COPY(status->problem, problem);
    make_stale(member);
}

static void rename_member(struct hub *hub, struct member *member, const char *name)
{
    if (text_equal(member->status.name, name))
        return;
    ARRAY_FOREACH(other, &hub->members) {
        if (!text_equal(other->status.name, name))
            continue;
        other->status.name[0] = '\0';
        forget_state(other);
    }
    TEXT_COPY(member->status.name, name);
}

void members_recall(struct hub *hub, struct member *member, const char *name, json_t *devices,
                    usec_t seen)
{
    if (member->status.last_seen && member->status.name[0])
        return;
    rename_member(hub, member, name);
    gpu_statuses_read(devices, &member->status.gpus, NULL);
    ARRAY_FOREACH(gpu, &member->status.gpus)
        TEXT_COPY(gpu->node, name);
    member->status.last_seen = seen;
    make_stale(member);
}

/* A node speaks only for itself, its jobs have other keys here, and our [policy] may differ.
 * Returns whether that has changed any GPU. */
static bool correct_gpus(gpu_statuses *gpus, const struct config *config, const char *name,
                         int64_t ledger)
{
    bool changed = false;

    ARRAY_FOREACH(gpu, gpus) {
        changed |= !text_equal(gpu->node, name);
        changed |= gpu_status_judge(gpu, config);
        TEXT_COPY(gpu->node, name);
        ARRAY_FOREACH(tenant, &gpu->tenants) {
            int64_t key = store_hub_key(ledger, tenant->key % LEDGER_KEYS);

            changed |= key != tenant->key;
            tenant->key = key;
        }
    }
    return changed;
}

static int name_leases(json_t *list, const char *name, struct error *err)
{
    json_t *lease;
    size_t i;

    json_array_foreach(list, i, lease)
        if (json_object_set_new(lease, "node", json_string(name)) < 0)
            return error_set(err, "its leases cannot be read");
    return 0;
}

/* The GPUs are nearly all of a node's state. They are read apart from the rest, so that
 * *text has them as they came, for sending on. */
static json_t *read_state(const char *live, char **text)
{
    const char *list = strstr(live, "\"gpus\":[");
    json_t *gpus = NULL, *state = NULL;
    json_error_t end;
    char *rest;

    *text = NULL;
    if (!list)
        return json_parse(live, strlen(live), NULL);
    list = strchr(list, '[');
    gpus =
        json_parse_with(list, strlen(list), JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &end);
    if (gpus && asprintf(&rest, "%.*s0%s", (int)(list - live), live, list + end.position) >= 0) {
        state = json_parse(rest, strlen(rest), NULL);
        json_object_set(json_object_get(state, "status"), "gpus", gpus);
        *text = strndup(list, (size_t)end.position);
        free(rest);
    }
    json_decref(gpus);
    return state;
}

/* Fills a zeroed member, which is then to be freed even if this fails. */
static int read_member(struct member *member, json_t *state, const char *name, struct error *err)
{
    const json_t *status = json_object_get(state, "status"),
                 *gpus = json_object_get(status, "gpus");
    const char *problem = field_text_or_null(status, "driver_problem");

    member->leases = json_incref(json_object_get(state, "leases"));
    member->private = field_is(state, "private");
    TEXT_COPY(member->status.problem, problem ? problem : field_text(status, "ledger_problem"));
    if (json_array_size(gpus) > MOST_GPUS)
        return error_set(err, "it has more than the limit of %d GPUs", MOST_GPUS);
    if (gpu_statuses_read(gpus, &member->status.gpus, err) < 0 ||
        name_leases(json_object_get(member->leases, "leases"), name, err) < 0 ||
        name_leases(json_object_get(member->leases, "waiting"), name, err) < 0)
        return -1;
    return queue_read_rows(&member->waiting, json_object_get(member->leases, "waiting"), err);
}

void members_take(struct hub *hub, struct member *member, const char *name, int64_t ledger,
                  const char *live)
{
    struct member fresh = {.status.last_seen = clock_wall(), .heard = clock_boot()};
    struct node_status *status = &fresh.status;
    json_t *state = read_state(live, &status->text);
    struct error err;

    if (read_member(&fresh, state, name, &err) < 0) {
        error_set(&err, "its status is not valid: %s", err.text);
        members_fail(member, err.text);
        forget_state(&fresh);
        json_decref(state);
        return;
    }
    if (correct_gpus(&status->gpus, &hub->config, name, ledger) || !status->text) {
        free(status->text);
        status->text = json_take_text(gpu_statuses_json(&status->gpus, &viewer_of_all));
    }
    if (hub->config.privacy.private)
        status->masked_text =
            json_take_text(gpu_statuses_json(&status->gpus, &(struct viewer){.uid = NO_UID}));
    if (member->logged)
        log_info("%s answers again", name);
    rename_member(hub, member, name);
    TEXT_COPY(status->name, name);
    TEXT_COPY(status->address, member->status.address);
    forget_state(member);
    *member = fresh;
    counters_take_json(hub->api.counters, name, json_object_get(state, "totals"));
    json_decref(state);
}

void members_age(struct hub *hub)
{
    usec_t limit = 2 * hub->config.hub.interval + LATENESS, now = clock_boot();
    struct error why;

    error_set(&why, "the hub has not been able to ask it for over %s", duration_format(limit).text);
    ARRAY_FOREACH(member, &hub->members)
        if (!member->status.stale && now - member->heard > limit)
            members_fail(member, why.text);
}
