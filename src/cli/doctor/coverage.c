/* Whether a hub's books cover the whole cluster: every GPU node, and every GPU job. */
#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>

#include "cli/doctor/doctor.h"
#include "cli/table.h"
#include "sched/schedulers.h"
#include "util/text.h"

#define MOST_NAMED 20
/* A site's own prolog may run for so long before our hook does. */
#define LONGEST_PROLOG (5 * MINUTE)

/* Without its port and its domain, in lower case. */
static struct host_name short_name(const char *address)
{
    struct host_name host = hostlist_host(address);
    struct in_addr number;

    if (inet_pton(AF_INET, host.text, &number) != 1)
        host.text[strcspn(host.text, ".")] = '\0';
    for (char *c = host.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return host;
}

/* Its first IPv4 address, or else its short name. */
static struct host_name number_of(const struct doctor *doctor, const char *address)
{
    struct addrinfo hints = {.ai_family = AF_INET}, *found;
    struct host_name host = hostlist_host(address);

    doctor_begin_step(doctor);
    if (getaddrinfo(host.text, NULL, &hints, &found) != 0)
        return short_name(address);
    getnameinfo(found->ai_addr, found->ai_addrlen, host.text, sizeof(host.text), NULL, 0,
                NI_NUMERICHOST);
    freeaddrinfo(found);
    return host;
}

/* The hub's nodes, as two sets. */
struct listed {
    json_t *names;   /* short ones */
    json_t *numbers; /* of the nodes that the scheduler does not know by their own names */
};

/* Several of a scheduler's nodes can share an address, so that counts only for a node that is not
 * among the `known` by name. */
static struct listed find_listed(const struct doctor *doctor, const scheduler_nodes *known)
{
    json_t *nodes = json_object_get(doctor->hub, "nodes"), *node, *theirs = json_object();
    struct listed listed = {json_object(), json_object()};
    size_t i;

    ARRAY_FOREACH(each, known)
        json_object_set_new_nocheck(theirs, short_name(each->name).text, json_true());
    json_array_foreach(nodes, i, node) {
        const char *address = field_text(node, "address");
        struct host_name name = short_name(field_text(node, "node"));

        json_object_set_new_nocheck(listed.names, name.text, json_true());
        if (json_object_get(theirs, name.text))
            continue;
        json_object_set_new_nocheck(listed.names, short_name(address).text, json_true());
        if (known->count > 0)
            json_object_set_new_nocheck(listed.numbers, number_of(doctor, address).text,
                                        json_true());
    }
    json_decref(theirs);
    return listed;
}

static void release(struct listed *listed)
{
    json_decref(listed->names);
    json_decref(listed->numbers);
}

static int has_name(const char *host, void *listed)
{
    return json_object_get(((struct listed *)listed)->names, short_name(host).text) != NULL;
}

static bool has_node(const struct doctor *doctor, struct listed *listed,
                     const struct scheduler_node *node)
{
    return has_name(node->name, listed) || has_name(node->host, listed) ||
           (json_object_size(listed->numbers) > 0 &&
            json_object_get(listed->numbers, number_of(doctor, node->host).text));
}

static void say_missing(const struct doctor *doctor, const char *what, const char *names)
{
    doctor_say(doctor, LEVEL_FAULT, "node_missing",
               "%s, so the hub does not count or bill the GPU time of: %s", what, names);
    doctor_fix(doctor, "Run gputallyd there. Add the names, or the word auto, to [hub] nodes, and "
                       "reload the hub. If a node is listed under another name, use this one.");
}

/* The one whose queue the hub reads. If it has yet to see a job, the one that is installed. */
static const struct scheduler *find_scheduler(const struct doctor *doctor, bool *is_known)
{
    const struct scheduler *scheduler = scheduler_find(field_text(doctor->hub_queue, "scheduler"));
    const struct config *config = doctor->hub_config;
    struct error why;

    *is_known = scheduler;
    if (scheduler || !config || *config->policy.scheduler)
        return scheduler;
    scheduler = scheduler_of_site(config, NULL);
    /* A machine can have the commands, and no cluster behind them. */
    return scheduler && scheduler->privacy &&
                   scheduler->privacy(config, false, &why) == JOBS_NO_SCHEDULER
               ? NULL
               : scheduler;
}

static void compare_nodes(const struct doctor *doctor, const char *scheduler,
                          const scheduler_nodes *nodes, struct listed *listed)
{
    char missing[1024] = "", what[128];
    int count = 0, all = 0;

    ARRAY_FOREACH(node, nodes) {
        all += node->gpus == NODE_HAS_GPUS;
        if (node->gpus == NODE_HAS_GPUS && !has_node(doctor, listed, node) && count++ < MOST_NAMED)
            text_append(missing, sizeof(missing), "%s%s", *missing ? ", " : "", node->name);
    }
    if (count > MOST_NAMED)
        text_append(missing, sizeof(missing), " and %d more", count - MOST_NAMED);
    snprintf(what, sizeof(what), "%s has %s that [hub] nodes does not list", scheduler,
             table_count(count, "GPU node").text);
    if (count > 0)
        say_missing(doctor, what, missing);
    else
        doctor_say(doctor, LEVEL_OK, "nodes_listed", "%s has %s, and the hub lists all of them",
                   scheduler, table_count(all, "GPU node").text);
}

void doctor_check_listed_nodes(const struct doctor *doctor)
{
    const struct config *config = doctor->hub_config ? doctor->hub_config : &doctor->cli->config;
    const char *own = field_text_or_null(doctor->health, "node");
    scheduler_nodes nodes = {0};
    struct error err;
    bool is_known;
    const struct scheduler *scheduler = find_scheduler(doctor, &is_known);
    /* A hub that was named by hand may be that of another cluster. */
    bool can_ask = scheduler && scheduler->nodes && scheduler->installed(config) &&
                   (doctor->hub_config || doctor->cli->hub_from_file);
    bool answered = can_ask && scheduler->nodes(config, &nodes, &err) == 0;
    struct listed listed = find_listed(doctor, &nodes);

    if (answered) {
        compare_nodes(doctor, scheduler->name, &nodes, &listed);
    } else if (is_known && !doctor_has_said(doctor, "queue_unread")) {
        doctor_say(doctor, doctor->hub_config ? LEVEL_UNCHECKED : LEVEL_NOTE, "nodes_unchecked",
                   "the hub's nodes cannot be compared with those of %s%s%s", scheduler->name,
                   can_ask ? ": " : " from here", can_ask ? err.text : "");
        doctor_fix(doctor, "Run doctor as root on the hub's machine, with the scheduler's commands "
                           "on PATH.");
    }
    if (own && json_array_size(json_object_get(doctor->driver, "gpus")) > 0 &&
        !has_name(own, &listed) && !doctor_has_said(doctor, "node_missing node_stale nodes_unread"))
        say_missing(doctor, "[hub] nodes does not list this node", own);
    array_free(&nodes);
    release(&listed);
}

/* The set of the ids that are on some GPU. */
static json_t *booked_ids(const struct doctor *doctor)
{
    json_t *gpus = json_object_get(doctor->hub_status, "gpus"), *gpu, *tenant, *ids = json_object();
    size_t i, j;

    json_array_foreach(gpus, i, gpu)
        json_array_foreach(json_object_get(gpu, "tenants"), j, tenant)
            json_object_set_new_nocheck(ids, field_text(tenant, "id"), json_true());
    return ids;
}

/* The status is older than the listing, so a job that was already running then must be in it,
 * unless it runs on another site's machines. */
void doctor_check_booked_jobs(const struct doctor *doctor)
{
    const struct scheduler *scheduler = scheduler_find(field_text(doctor->hub_queue, "scheduler"));
    const struct listed_job *example = NULL;
    struct listing listing = {0};
    struct error err;
    int count = 0;

    /* Only whoever sees all jobs is given the settings. */
    if (!scheduler || !doctor->hub_config || !doctor->hub_status ||
        !json_is_object(json_object_get(doctor->hub, "settings")) ||
        doctor_has_said(
            doctor,
            "queue_unread queue_old node_stale node_sick node_missing no_nodes nodes_unread"))
        return;

    usec_t before = clock_wall() - LONGEST_PROLOG - 2 * doctor->hub_config->hub.interval;
    json_t *ids = booked_ids(doctor);
    struct listed listed = find_listed(doctor, &(scheduler_nodes){0});
    doctor->notes->deadline = clock_boot() + LISTING_TIMEOUT;
    if (scheduler->list(doctor->hub_config, &listing, &err) < 0) {
        doctor_say(doctor, LEVEL_UNCHECKED, "nodes_unchecked",
                   "the nodes' jobs cannot be compared with those of %s: %s", scheduler->name,
                   err.text);
        doctor_fix(doctor, "Run doctor as root, with the scheduler's commands on PATH.");
    }
    ARRAY_FOREACH(job, &listing.jobs)
        if (job->state == LISTED_RUNNING && job->gpus > 0 && job->start && job->start < before &&
            !json_object_get(ids, job->id) &&
            hostlist_each(job->hosts, has_name, &listed, NULL) > 0 && count++ == 0)
            example = job;
    if (example) {
        doctor_say(doctor, LEVEL_FAULT, "jobs_unseen",
                   "%s is running %s that no node has recorded, such as %s on %s", scheduler->name,
                   table_count(count, "GPU job").text, example->id, example->hosts);
        doctor_fix(
            doctor,
            "Run `gputally --local doctor` on the job's node, to check its hooks. If the job "
            "started before you installed the hooks, wait until it has ended.");
    }
    listing_free(&listing);
    json_decref(ids);
    release(&listed);
}
