#include "sched/slurm/site.h"

#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

/* From "batch_sched_delay=0,bf_window=2880". */
static int64_t parameter(const char *list, const char *name, int64_t usual)
{
    return integer_or(slurm_tres_value(list, name).text, 1, INT32_MAX, usual);
}

static void take_setting(struct slurm_site *site, const char *key, const char *value)
{
    if (text_equal(key, "SelectType")) {
        site->sharing.whole_nodes = strstr(value, "linear");
    } else if (text_equal(key, "SelectTypeParameters")) {
        site->sharing.whole_sockets = strcasestr(value, "CR_SOCKET");
        site->sharing.core_for_task = strcasestr(value, "ONE_TASK_PER_CORE");
        site->sharing.counts_memory = strcasestr(value, "_MEMORY");
    } else if (text_equal(key, "SchedulerParameters")) {
        site->backfill = (struct backfill){parameter(value, "bf_window=", 1440) * MINUTE,
                                           (int)parameter(value, "bf_max_job_test=", 500)};
    } else if (text_equal(key, "AccountingStorageEnforce")) {
        site->enforces_limits = strstr(value, "limits") || strstr(value, "safe");
    } else if (text_equal(key, "TopologyPlugin")) {
        site->has_blocks = strstr(value, "block");
    } else if (text_equal(key, "DefMemPerCPU")) {
        site->memory_per_cpu = integer_or(value, 1, RESOURCE_MOST, 0);
    } else if (text_equal(key, "DefMemPerNode")) {
        site->memory_per_node = integer_or(value, 1, RESOURCE_MOST, 0);
    } else if (text_equal(key, "JobDefaults")) {
        TEXT_COPY(site->job_defaults, value);
    }
}

static int read_settings(struct slurm_site *site, struct error *err)
{
    char *text = slurm_show(site->config, "config", NULL, err), *rest = text, type[64] = "";
    const char *key, *value;

    if (!text)
        return -1;
    while (slurm_tools_next_setting(&rest, &key, &value)) {
        take_setting(site, key, value);
        if (text_equal(key, "SchedulerType"))
            TEXT_COPY(type, value);
    }
    free(text);
    /* Without backfill, no job passes another. */
    if (!strstr(type, "backfill"))
        site->backfill = (struct backfill){FOREVER, 0};
    return *type && site->backfill.window
               ? 0
               : error_set(err, "`scontrol show config` does not give the scheduler's settings");
}

static int read_partitions(struct slurm_site *site, struct error *err)
{
    char *rest = site->partitions_text = slurm_show(site->config, "partition", NULL, err);
    struct slurm_partition partition;

    if (!rest)
        return -1;
    while (slurm_show_next(&rest, "PartitionName=", &partition.record)) {
        partition.name = slurm_show_value(&partition.record, "PartitionName");
        partition.has_gpus = false;
        ARRAY_FOREACH(host, &site->hardware.hosts)
            if ((partition.has_gpus = text_in_list(host->partitions, partition.name)))
                break;
        if (array_put(&site->partitions, partition) < 0)
            return error_memory(err);
    }
    return site->partitions.count ? 0
                                  : error_set(err, "`scontrol show partition` gives no partition");
}

static int read_licences(struct slurm_site *site, struct error *err)
{
    char *text = slurm_show(site->config, "licenses", NULL, err), *rest = text;
    struct slurm_record record;

    if (!text)
        return -1;
    while (slurm_show_next(&rest, "LicenseName=", &record))
        json_object_set_new_nocheck(
            site->licences, slurm_show_value(&record, "LicenseName"),
            json_integer(integer_or(slurm_show_value(&record, "Free"), 0, INT32_MAX, 0)));
    free(text);
    return 0;
}

struct reserving {
    struct slurm_hardware *hardware;
    usec_t from;
};

static int reserve(const char *name, void *arg)
{
    const struct reserving *reserving = arg;

    slurm_hardware_reserve(reserving->hardware, name, reserving->from);
    return 0;
}

/* Whose they are does not matter: a job that waits here has not asked for one. */
static int read_reservations(struct slurm_site *site, struct error *err)
{
    char *text = slurm_show(site->config, "reservation", NULL, err), *rest = text;
    struct slurm_record record;

    if (!text)
        return -1;
    while (slurm_show_next(&rest, "ReservationName=", &record)) {
        usec_t end = slurm_rows_time(slurm_show_value(&record, "EndTime"));
        struct reserving reserving = {
            &site->hardware, max64(slurm_rows_time(slurm_show_value(&record, "StartTime")), 1)};
        const char *name;
        json_t *count;

        if (end && end < clock_wall())
            continue;
        hostlist_each(slurm_show_value(&record, "Nodes"), reserve, &reserving, NULL);
        json_object_foreach(site->licences, name, count)
            if (strstr(slurm_show_value(&record, "Licenses"), name))
                json_integer_set(count, 0);
    }
    free(text);
    return 0;
}

int slurm_site_ask(struct slurm_site *site, const struct config *config, struct error *err)
{
    site->config = config;
    if (!(site->licences = json_object()) || !(site->memory_ways = json_object()))
        return error_memory(err);
    if (read_settings(site, err) < 0 || slurm_hardware_ask(&site->hardware, config, err) < 0 ||
        read_partitions(site, err) < 0 || read_licences(site, err) < 0 ||
        read_reservations(site, err) < 0)
        return -1;
    return site->enforces_limits ? slurm_limits_ask(&site->limits, config, err) : 0;
}

int slurm_site_finish(const struct slurm_site *site, struct listing *listing, struct error *err)
{
    listing->backfill = site->backfill;
    ARRAY_FOREACH(host, &site->hardware.hosts) {
        struct listed_node node = {host->name, host->supply};

        if (!site->sharing.counts_memory)
            node.supply.free.of[RESOURCE_MEMORY] = node.supply.total.of[RESOURCE_MEMORY];
        if (listing_add_node(listing, &node, err) < 0)
            return -1;
    }
    ARRAY_FOREACH(job, &listing->jobs)
        if (!site->sharing.counts_memory)
            job->demand.all.of[RESOURCE_MEMORY] = job->demand.least.of[RESOURCE_MEMORY] = 0;
    return 0;
}

void slurm_site_free(struct slurm_site *site)
{
    slurm_hardware_free(&site->hardware);
    slurm_limits_free(&site->limits);
    free(site->partitions_text);
    array_free(&site->partitions);
    json_decref(site->licences);
    json_decref(site->memory_ways);
}
