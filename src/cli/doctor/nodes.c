/* A hub's nodes: whether each one answers, and measures its GPUs. */
#include "api/pull.h"
#include "cli/doctor/doctor.h"
#include "cli/table.h"
#include "core/status.h"
#include "util/text.h"

#define MOST_NAMED 20 /* nodes, for each kind of fault */

#define CLOCKS_FIX                                                                                 \
    "The clocks of the node and the hub differ. Run a time service, such as chrony, on both."
#define RUN_THERE "Run `gputally --local doctor` on that node."

/* By a word of the hub's reason; the first that fits. */
static const struct remedy {
    const char *word, *fix;
} remedies[] = {
    {PULL_RELEASES_DIFFER, DOCTOR_FIX_RELEASES},
    {"Expired credential", CLOCKS_FIX},
    {"Rewound credential", CLOCKS_FIX},
    {"munge", "Run munged on that node and on the hub's machine. They need the same key and the "
              "same time. Test it with `munge -n | ssh NODE unmunge`."},
    {"not believed",
     "Give both machines the same MUNGE key and the same time. If root did not start the node's "
     "daemon, name its account in [hub] node_user. If root did not start the hub, name its "
     "account in [hub] user on the node."},
    {"refuses", "Give the node the same [hub] settings as the hub, and restart its daemon."},
    {"Connection refused", "Start gputallyd there. Set its [node] listen to an address that the "
                           "hub can reach; the default is only 127.0.0.1."},
    {"looked up", "Correct its name in [hub] nodes, or add the name to DNS or /etc/hosts on the "
                  "hub's machine."},
    {"", "Check that the node is up, and that no firewall blocks its port. " RUN_THERE
         " The hub fetches the missing data when the node is back."},
};

struct counts {
    size_t stale, sick, mistimed;
};

static void name_stale_node(const struct doctor *doctor, const json_t *node)
{
    const struct remedy *remedy = remedies;
    bool heard = *field_text(node, "last_seen");

    doctor_say(doctor, LEVEL_FAULT, "node_stale", "%s (%s) has %s%s: %s", field_text(node, "node"),
               field_text(node, "address"), heard ? "not answered since " : "never answered",
               heard ? table_cell(node, "last_seen", CELL_TIME).text : "",
               field_text(node, "problem"));
    while (!strcasestr(field_text(node, "problem"), remedy->word))
        remedy++;
    doctor_fix(doctor, "%s", remedy->fix);
}

/* For each node that has GPUs at fault, the list of those. */
static json_t *find_sick_gpus(const json_t *status)
{
    json_t *gpus = json_object_get(status, "gpus"), *gpu, *by_node = json_object();
    size_t i;

    json_array_foreach(gpus, i, gpu) {
        const char *node = field_text(gpu, "node");

        if (text_in_list("good withdrawn", field_text(gpu, "health")))
            continue;
        if (!json_object_get(by_node, node))
            json_object_set_new(by_node, node, json_array());
        json_array_append(json_object_get(by_node, node), gpu);
    }
    return by_node;
}

static void name_sick_node(const struct doctor *doctor, const json_t *node, const json_t *gpus)
{
    const json_t *first = json_array_get(gpus, 0);

    if (*field_text(node, "problem"))
        doctor_say(doctor, LEVEL_FAULT, "node_sick", "%s: %s", field_text(node, "node"),
                   field_text(node, "problem"));
    else
        doctor_say(doctor, LEVEL_FAULT, "node_sick", "%s has %s; GPU %s is %s: %s",
                   field_text(node, "node"),
                   table_count((json_int_t)json_array_size(gpus), "bad GPU").text,
                   table_cell(first, "index", CELL_COUNT).text, field_text(first, "health"),
                   field_text(first, "problem"));
    doctor_fix(doctor, RUN_THERE);
}

static void check_node(const struct doctor *doctor, const json_t *node, const json_t *sick_gpus,
                       struct counts *counts)
{
    usec_t ahead = field_integer(node, "clock_ahead_seconds") % (FOREVER / SECOND) * SECOND;

    if (llabs(ahead) >= CLOCK_TOLERANCE && counts->mistimed++ < MOST_NAMED) {
        doctor_say(doctor, LEVEL_FAULT, "node_clock",
                   "the clock of %s is %s %s the hub's, so its jobs are recorded at wrong times",
                   field_text(node, "node"), duration_format(llabs(ahead)).text,
                   ahead > 0 ? "ahead of" : "behind");
        doctor_fix(doctor, CLOCKS_FIX);
    }
    if (!text_equal(field_text(node, "state"), "ok")) {
        if (counts->stale++ < MOST_NAMED)
            name_stale_node(doctor, node);
    } else if ((sick_gpus || *field_text(node, "problem")) && counts->sick++ < MOST_NAMED) {
        name_sick_node(doctor, node, sick_gpus);
    }
}

void doctor_check_hub_nodes(const struct doctor *doctor)
{
    json_t *nodes = json_object_get(doctor->hub_status ? doctor->hub_status : doctor->hub, "nodes");
    json_t *sick = find_sick_gpus(doctor->hub_status), *node;
    size_t i, count = json_array_size(nodes);
    struct counts counts = {0};

    json_array_foreach(nodes, i, node)
        check_node(doctor, node, json_object_get(sick, field_text(node, "node")), &counts);
    json_decref(sick);
    if (counts.stale > MOST_NAMED || counts.sick > MOST_NAMED) {
        doctor_say(doctor, LEVEL_NOTE, "more_nodes",
                   "in all, %zu nodes do not answer, and %zu others have a fault", counts.stale,
                   counts.sick);
        doctor_fix(doctor, "`gputally status --by node` lists them.");
    }
    if (!doctor->hub_status) {
        doctor_say(doctor, LEVEL_UNCHECKED, "nodes_unchecked",
                   "the nodes' GPUs cannot be checked: %s", doctor->hub_status_error.text);
        doctor_fix(doctor, "Run doctor as root on the hub's machine.");
    }
    if (*field_text(doctor->hub, "nodes_problem")) {
        doctor_say(doctor, LEVEL_FAULT, "nodes_unread", "%s",
                   field_text(doctor->hub, "nodes_problem"));
        doctor_fix(doctor, "Check that the scheduler is running and knows its GPUs, and that the "
                           "hub has its commands on PATH. Or list the nodes under [hub] nodes.");
    } else if (count == 0) {
        doctor_say(doctor, LEVEL_FAULT, "no_nodes", "the hub has no nodes");
        doctor_fix(doctor, "Run `gputally setup hub`. Or list them under [hub], as in `nodes = "
                           "gpu[001-128]`, and reload the hub.");
    }
    if (counts.stale < count) {
        doctor_say(doctor, LEVEL_OK, "nodes", "%zu of %zu answer", count - counts.stale, count);
    }
}
