/* Which nodes the hub pulls from. Those that the scheduler has named are kept in a file too, so
 * that a hub which starts while the scheduler is down still has them. */
#include <stdio.h>
#include <unistd.h>

#include "hub/hub.h"
#include "sched/nodes.h"
#include "util/field.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define FOUND_FILE  "nodes"
#define SAVING_TIME MINUTE
/* A scheduler that has just started may not have heard from all of its nodes. And a node's last
 * bookings are made a minute after its last job. */
#define MOST_MISSES 10

struct writing {
    FILE *out;
    json_t *by_hand; /* the hosts that the configuration names itself */
};

static int put_by_hand(const char *address, void *arg)
{
    const struct writing *writing = arg;
    struct host_name host = hostlist_host(address);

    if (text_equal(host.text, NODES_AUTO))
        return 0;
    fprintf(writing->out, "%s%s", json_object_size(writing->by_hand) ? "," : "", address);
    return json_object_set_new(writing->by_hand, host.text, json_true());
}

static char *list_text(const char *configured, json_t *found)
{
    int port = scheduler_nodes_port(configured);
    char *text = NULL;
    size_t size;
    struct writing writing = {open_memstream(&text, &size), json_object()};
    bool good = writing.out && hostlist_each(configured, put_by_hand, &writing, NULL) == 0;
    const char *host;
    json_t *misses;

    json_object_foreach(found, host, misses)
        if (good && port && !json_object_get(writing.by_hand, host))
            fprintf(writing.out, "%s%s:%d", ftell(writing.out) ? "," : "", host, port);
    json_decref(writing.by_hand);
    if (writing.out && fclose(writing.out) == 0 && good)
        return text;
    free(text);
    return NULL;
}

int node_list_apply(struct hub *hub, struct error *err)
{
    char *text = list_text(hub->config.hub.nodes, hub->list.found);

    hub->list.changed = false;
    if (!text)
        return error_memory(err);
    if (collector_each_address(text, NULL, NULL, err) < 0) {
        free(text);
        return -1;
    }
    free(hub->list.text);
    hub->list.text = text;
    return members_list(hub, err);
}

static void found_path(const struct hub *hub, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" FOUND_FILE, hub->books);
}

static void save(void *arg)
{
    const struct hub *hub = arg;
    char path[PATH_MAX], *text = list_text(NODES_AUTO, hub->list.found);
    struct error err;

    found_path(hub, path);
    if (text && file_replace(path, text, 0600, &err) < 0)
        dprintf(STDOUT_FILENO, "%s", err.text);
    free(text);
}

static void on_saved(struct evbuffer *output, void *unused)
{
    int length = output ? (int)evbuffer_get_length(output) : 0;

    (void)unused;
    if (length > 0)
        log_warning("%.*s", length, (const char *)evbuffer_pullup(output, -1));
}

static int recall(const char *address, void *found)
{
    return json_object_set_new(found, hostlist_host(address).text, json_integer(0));
}

int node_list_start(struct hub *hub, struct error *err)
{
    char path[PATH_MAX];

    if (!(hub->list.found = json_object()))
        return error_memory(err);
    found_path(hub, path);

    char *text = file_load(path, (size_t)MOST_NODES * ADDRESS_SIZE, NULL, NULL);
    if (text)
        hostlist_each(text, recall, hub->list.found, NULL);
    free(text);
    return node_list_apply(hub, err);
}

void node_list_release(struct hub *hub)
{
    free(hub->list.text);
    json_decref(hub->list.found);
    members_release(hub);
}

void node_list_reload(struct hub *hub)
{
    hub->list.exact = true;
    hub->list.problem.text[0] = '\0';
}

static void set_problem(struct node_list *list, const char *problem)
{
    struct error now = {""};

    if (problem)
        error_set(&now, "the hub cannot take its nodes from the scheduler: %s", problem);
    if (problem && !text_equal(now.text, list->problem.text))
        log_warning("%s", now.text);
    list->problem = now;
}

/* A host that has had GPUs stays for as long as the scheduler thinks that it may have them. */
static size_t drop_missing(struct node_list *list, const json_t *hosts)
{
    size_t before = json_object_size(list->found);
    const char *host;
    json_t *misses;
    void *next;

    json_object_foreach_safe(list->found, next, host, misses)
    {
        json_integer_set(misses, json_object_get(hosts, host) ? 0 : json_integer_value(misses) + 1);
        if (json_integer_value(misses) > (list->exact ? 0 : MOST_MISSES))
            json_object_del(list->found, host);
    }
    list->exact = false;
    return before - json_object_size(list->found);
}

static size_t add_new(struct node_list *list, json_t *hosts, size_t room)
{
    size_t before = json_object_size(list->found);
    const char *host;
    json_t *sure;

    json_object_foreach(hosts, host, sure) {
        if (!json_is_true(sure) || json_object_get(list->found, host))
            continue;
        if (json_object_size(list->found) - before == room) {
            set_problem(list, "it has more than the hub's limit of nodes");
            return room;
        }
        json_object_set_new(list->found, host, json_integer(0));
    }
    set_problem(list, json_object_size(list->found) ? NULL : "it names no node with GPUs");
    return json_object_size(list->found) - before;
}

void node_list_take(struct hub *hub, const json_t *answer)
{
    json_t *hosts = json_object_get(answer, "hosts");

    if (!scheduler_nodes_port(hub->config.hub.nodes))
        return;
    if (!hosts) {
        set_problem(&hub->list, field_text(answer, "problem"));
        return;
    }

    size_t dropped = drop_missing(&hub->list, hosts);
    size_t added = add_new(&hub->list, hosts, MOST_NODES - hub->members.count);
    if (!added && !dropped)
        return;
    log_info("nodes from the scheduler: %zu in all, %zu added, %zu dropped",
             json_object_size(hub->list.found), added, dropped);
    task_start(hub->tasks, save, on_saved, hub, SAVING_TIME);
    hub->list.changed = true;
}
