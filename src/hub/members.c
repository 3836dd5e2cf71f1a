/* Each node's present state, as it last gave it. */
#include <stdio.h>

#include "api/privacy.h"
#include "hub/hub.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_GPUS 512 /* on a node, MIG instances included */
#define LATENESS  (10 * SECOND)

static void forget_texts(struct member *member)
{
    free(member->gpus_text);
    free(member->masked_text);
    member->gpus_text = member->masked_text = NULL;
}

static void forget_state(struct member *member)
{
    json_decref(member->status);
    json_decref(member->leases);
    member->status = member->leases = NULL;
    forget_texts(member);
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
    TEXT_COPY(member->address, address);
    TEXT_COPY(member->problem, "it has not been asked yet");
    member->last_seen = FOREVER;
    return 0;
}

int members_list(struct hub *hub, struct error *err)
{
    struct member *old = hub->members.at;
    size_t count = hub->members.count;

    memset(&hub->members, 0, sizeof(hub->members));

    int result = collector_each_address(hub->config.hub.nodes, add_member, hub, err);
    for (size_t i = 0; i < count; i++) {
        ARRAY_FOREACH(member, &hub->members) {
            if (!text_equal(member->address, old[i].address))
                continue;
            *member = old[i];
            old[i] = (struct member){0};
            break;
        }
    }
    release_list(old, count);
    return result < 0 ? -1 : 0;
}

char *members_write_gpus(const struct member *member, const struct viewer *viewer)
{
    json_t *shown = json_array(), *gpu;
    size_t i;

    json_array_foreach(json_object_get(member->status, "gpus"), i, gpu)
        array_add(&shown, privacy_gpu(gpu, viewer));

    char *text = json_write(shown);
    json_decref(shown);
    return text;
}

/* What the GPU is and who had it stay. What was measured is no longer known. */
static void make_gpu_stale(json_t *gpu, const char *problem)
{
    static const char *const lasting[] = {
        "uuid node index name vendor parent_uuid instance profile memory_total_bytes jobs tenants",
        "id alias scheduler scope key user uid account partition qos nodes holds leased intrudes "
        "start pids",
    };
    json_t *value, *tenant;
    const char *name;
    size_t i;

    json_object_foreach(gpu, name, value)
        if (!text_in_list(lasting[0], name))
            json_object_iter_set_new(gpu, json_object_key_to_iter(name), json_null());
    json_array_foreach(json_object_get(gpu, "tenants"), i, tenant)
        json_object_foreach(tenant, name, value)
            if (!text_in_list(lasting[1], name))
                json_object_iter_set_new(tenant, json_object_key_to_iter(name), json_null());
    json_object_set_new(gpu, "state", json_string("stale"));
    json_object_set_new(gpu, "health", json_string("stale"));
    json_object_set_new(gpu, "problem", json_string(problem));
}

static void make_stale(struct member *member, const char *problem)
{
    char said[sizeof(member->problem)];
    json_t *gpu;
    size_t i;

    TEXT_COPY(member->problem, problem);
    TEXT_COPY(said, "the node is stale: ");
    text_copy(said + strlen(said), sizeof(said) - strlen(said), problem);
    json_decref(member->leases);
    member->leases = NULL;
    json_array_foreach(json_object_get(member->status, "gpus"), i, gpu)
        make_gpu_stale(gpu, said);
    forget_texts(member);
}

void members_fail(struct member *member, const char *problem)
{
    if (!member->logged)
        log_warning("%s%s%s is stale: %s", member->name, member->name[0] ? " at " : "",
                    member->address, problem);
    member->logged = true;
    if (!text_equal(member->problem, problem))
        make_stale(member, problem);
}

static void rename_member(struct hub *hub, struct member *member, const char *name)
{
    if (text_equal(member->name, name))
        return;
    ARRAY_FOREACH(other, &hub->members) {
        if (!text_equal(other->name, name))
            continue;
        other->name[0] = '\0';
        forget_state(other);
    }
    TEXT_COPY(member->name, name);
}

void members_recall(struct hub *hub, struct member *member, const char *name, json_t *devices,
                    usec_t seen)
{
    char problem[sizeof(member->problem)];
    json_t *gpu;
    size_t i;

    if (member->status)
        return;
    rename_member(hub, member, name);
    json_array_foreach(devices, i, gpu) {
        json_t *rest = json_pack("{s:s, s:n, s:n, s:n, s:[], s:[]}", "node", name, "utilization",
                                 "memory_used_bytes", "power_watts", "jobs", "tenants");

        json_object_update(gpu, rest);
        json_decref(rest);
    }
    member->status = json_pack("{s:O}", "gpus", devices);
    member->last_seen = seen;
    TEXT_COPY(problem, member->problem);
    make_stale(member, problem);
}

static bool holds_only(json_t *list, json_type type)
{
    json_t *element;
    size_t i;

    json_array_foreach(list, i, element)
        if (json_typeof(element) != type)
            return false;
    return json_is_array(list);
}

static bool is_status(json_t *status)
{
    json_t *gpus = json_object_get(status, "gpus"), *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu)
        if (!field_text_or_null(gpu, "state") || !json_is_integer(json_object_get(gpu, "index")) ||
            !holds_only(json_object_get(gpu, "jobs"), JSON_STRING) ||
            !holds_only(json_object_get(gpu, "tenants"), JSON_OBJECT))
            return false;
    return json_is_array(gpus) && json_array_size(gpus) <= MOST_GPUS;
}

/* Sets a field unless it has that value already, which is taken over. Returns 1 if it has changed
 * it, or -1 if it cannot. */
static int correct(json_t *object, const char *name, json_t *value)
{
    if (!json_equal(json_object_get(object, name), value))
        return json_object_set_new(object, name, value) < 0 ? -1 : 1;
    json_decref(value);
    return 0;
}

/* A node speaks only for itself, and its jobs have other keys here. Returns as correct() does, of
 * the status. */
static int make_ours(json_t *status, json_t *leases, const char *name, int64_t ledger)
{
    json_t *node = json_string(name), *element, *tenant;
    int changed = 0;
    size_t i, t;

    json_array_foreach(json_object_get(leases, "leases"), i, element)
        changed |= correct(element, "node", json_incref(node)) < 0 ? -1 : 0;
    json_array_foreach(json_object_get(leases, "waiting"), i, element)
        changed |= correct(element, "node", json_incref(node)) < 0 ? -1 : 0;
    json_array_foreach(json_object_get(status, "gpus"), i, element) {
        changed |= correct(element, "node", json_incref(node));
        json_array_foreach(json_object_get(element, "tenants"), t, tenant) {
            int64_t own = json_integer_value(json_object_get(tenant, "key")) % LEDGER_KEYS;

            changed |= correct(tenant, "key", json_count(store_hub_key(ledger, own), 0));
        }
    }
    json_decref(node);
    return changed;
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
        return json_loads(live, 0, NULL);
    list = strchr(list, '[');
    gpus = json_loads(list, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &end);
    if (gpus && asprintf(&rest, "%.*s0%s", (int)(list - live), live, list + end.position) >= 0) {
        state = json_loads(rest, 0, NULL);
        json_object_set(json_object_get(state, "status"), "gpus", gpus);
        *text = strndup(list, (size_t)end.position);
        free(rest);
    }
    json_decref(gpus);
    return state;
}

void members_take(struct hub *hub, struct member *member, const char *name, int64_t ledger,
                  const char *live)
{
    char *text;
    json_t *json = read_state(live, &text);
    json_t *status = json_object_get(json, "status"), *leases = json_object_get(json, "leases");
    int changed = is_status(status) ? make_ours(status, leases, name, ledger) : -1;

    if (changed < 0) {
        members_fail(member, "its status is not that of a gputallyd");
        json_decref(json);
        free(text);
        return;
    }
    rename_member(hub, member, name);
    if (member->logged)
        log_info("%s answers again", name);
    forget_state(member);
    member->status = json_incref(status);
    member->leases = json_incref(leases);
    member->problem[0] = '\0';
    member->logged = false;
    member->private = json_is_true(json_object_get(json, "private"));
    member->last_seen = clock_wall();
    member->heard = clock_boot();
    member->gpus_text = changed ? json_write(json_object_get(status, "gpus")) : text;
    if (changed)
        free(text);
    if (hub->config.privacy.private)
        member->masked_text = members_write_gpus(member, &(struct viewer){.uid = NO_UID});
    counters_take(hub->counters, name, json_object_get(json, "totals"), false);
    json_decref(json);
}

void members_age(struct hub *hub)
{
    usec_t limit = 2 * hub->config.hub.interval + LATENESS, now = clock_boot();
    struct error why;

    error_set(&why, "the hub has not been able to ask it for over %s", duration_format(limit).text);
    ARRAY_FOREACH(member, &hub->members)
        if (!member->problem[0] && now - member->heard > limit)
            members_fail(member, why.text);
}
