/* gputally condor discover: asks the driver about each GPU, and leaves out those that are sick. */
#include "cli/client.h"
#include "gpu/probe.h"
#include "gpu/vendor.h"
#include "sched/condor/cli.h"
#include "sched/condor/discovery.h"
#include "util/log.h"
#include "util/text.h"

/* Longer than the daemon's: a startd asks once, and does without a GPU that was merely slow. */
#define OPEN_DEADLINE   MINUTE
#define CALL_DEADLINE   (15 * SECOND)
#define DAEMON_DEADLINE (3 * SECOND)

#define CUDA_VENDOR 0 /* the first row, whose GPUs have the first indices */

struct search {
    struct discovery_flags flags;
    struct probe probe;
    ARRAY(struct discovery_device) found;
    json_t *status; /* the daemon's; NULL if it does not answer */
    int left_out;   /* GPUs, against the site's will */
};

/* GPU_UNSUPPORTED means that there is no such instance. */
static enum gpu_result describe(struct search *search, int index, int place,
                                struct discovery_device *device, struct error *err)
{
    struct gpu_request request = {GPU_DESCRIBE, index, place};
    struct probe_answer answer;
    enum gpu_result result = probe_ask(&search->probe, request, &answer, err);

    if (result != GPU_OK)
        return result;
    *device = (struct discovery_device){
        .index = index, .instance = place != GPU_WHOLE, .description = answer.value->description};
    if (!discovery_is_uuid(device->description.uuid)) {
        error_format(err, 0, "'%s' is not a UUID", device->description.uuid);
        return GPU_FAILED;
    }
    if (!search->flags.dynamic)
        return GPU_OK;
    request.call = GPU_SENSORS;
    if ((result = probe_ask(&search->probe, request, &answer, err)) == GPU_OK)
        device->sensors = answer.value->sensors;
    return result;
}

static int check_standing(const struct search *search, const char *uuid, struct error *err)
{
    const json_t *gpu = field_find(search->status, "gpus", "uuid", uuid);
    char safe[400];

    if (!text_in_list("unhealthy withdrawn", field_text(gpu, "health")))
        return 0;
    return error_set(err, "%s", text_printable(safe, sizeof(safe), field_text(gpu, "problem")));
}

/* Only the daemon knows whether an admin has accepted the memory errors. */
static int check_vitals(struct search *search, int index, const char *uuid, struct error *err)
{
    bool watched = field_find(search->status, "gpus", "uuid", uuid) ||
                   field_find(search->status, "gpus", "parent_uuid", uuid);
    struct probe_answer answer;
    enum gpu_result result =
        probe_ask(&search->probe, (struct gpu_request){GPU_HEALTH, index, 0}, &answer, err);

    if (result == GPU_UNSUPPORTED || (result == GPU_FAILED && search->probe.active))
        return probe_attach(&search->probe, index, err) ? 0 : -1;
    if (result != GPU_OK)
        return -1;

    const struct gpu_vitals *vitals = &answer.value->vitals;
    const char *ailment = ailments_describe(
        (vitals->ailments | (!watched && vitals->uncorrected > 0 ? AILMENT_UNCORRECTED : 0)) &
        AILMENTS_UNFIT);
    return ailment ? error_set(err, "%s", ailment) : 0;
}

static int keep(struct search *search, const struct discovery_device *device, struct error *err)
{
    if (check_standing(search, device->description.uuid, err) < 0) {
        log_warning("%s is left out: %s", device->description.uuid, err->text);
        search->left_out++;
        return 0;
    }

    struct discovery_device *kept = array_push(&search->found);
    if (!kept)
        return error_memory(err);
    *kept = *device;
    log_info("GPU %d: %s, %s", device->index, device->description.uuid, device->description.name);
    return 0;
}

/* The driver tells these only of the whole GPU. */
static void inherit(struct gpu_description *part, const struct gpu_description *whole)
{
    TEXT_COPY(part->bus_id, whole->bus_id);
    part->major = whole->major;
    part->minor = whole->minor;
}

/* Jobs cannot use a GPU in MIG mode, only its instances. To want it is to want them all. */
static int add_instances(struct search *search, const struct discovery_device *whole, bool wanted,
                         struct error *err)
{
    bool any = false;

    for (int place = 0; place < whole->description.instance_places; place++) {
        struct discovery_device part;
        enum gpu_result result = describe(search, whole->index, place, &part, err);

        if (result == GPU_UNSUPPORTED)
            continue;
        if (result != GPU_OK)
            return -1;
        any = true;
        inherit(&part.description, &whole->description);
        if ((wanted || discovery_flags_want(&search->flags, part.index, part.description.uuid)) &&
            keep(search, &part, err) < 0)
            return -1;
    }
    return any || !wanted ? 0 : error_set(err, "it is in MIG mode, and shows no instance");
}

static int add_gpu(struct search *search, int index, struct error *err)
{
    struct discovery_device gpu;

    if (!probe_attach(&search->probe, index, err) ||
        describe(search, index, GPU_WHOLE, &gpu, err) != GPU_OK)
        return -1;

    bool wanted = discovery_flags_want(&search->flags, index, gpu.description.uuid);
    if ((wanted || gpu.description.partitioned) &&
        check_vitals(search, index, gpu.description.uuid, err) < 0)
        return -1;
    if (gpu.description.partitioned)
        return add_instances(search, &gpu, wanted, err);
    return wanted ? keep(search, &gpu, err) : 0;
}

static int add_all(struct search *search, struct error *err)
{
    const struct gpu_driver *driver = &search->probe.driver;

    if (probe_open(&search->probe, err) < 0)
        return -1;
    for (int vendor = CUDA_VENDOR + 1; vendor < gpu_vendor_count; vendor++)
        if (driver->made_by[vendor] > 0)
            log_warning(
                "%s's GPUs are not listed; HTCondor's own `condor_gpu_discovery -hip` lists them",
                gpu_vendors[vendor]->title);
    log_info("%s: driver %s with %d GPUs", driver->library, driver->version, driver->devices);
    for (int index = 0; index < driver->made_by[CUDA_VENDOR]; index++) {
        size_t before = search->found.count;

        if (!discovery_flags_want(&search->flags, index, NULL) || add_gpu(search, index, err) == 0)
            continue;
        log_warning("GPU %d is left out: %s", index, err->text);
        search->found.count = before;
        search->left_out++;
    }
    return search->found.count || !search->left_out ? 0 : error_set(err, "none is usable");
}

/* CUDA puts the fastest model first, and does not count a GPU that it cannot use. */
static bool cuda_may_number_otherwise(const struct search *search)
{
    ARRAY_FOREACH(device, &search->found)
        if (search->left_out ||
            !text_equal(device->description.name, search->found.at->description.name))
            return true;
    return false;
}

static int report(struct search *search)
{
    struct error err;

    if (add_all(search, &err) < 0) {
        /* The startd goes on without GPUs after this, and may not after a failure. */
        log_warning("no GPU is listed: %s", err.text);
        discovery_print_none(stdout, &search->flags);
        return EXIT_OK;
    }
    if (search->flags.ids == IDS_INDEX && cuda_may_number_otherwise(search))
        log_warning("CUDA may number these GPUs differently; leave out -by-index");
    if (discovery_print(stdout, &search->flags, search->probe.driver.version, search->found.at,
                        search->found.count, &err) < 0)
        return cli_fail("%s", err.text);
    return EXIT_OK;
}

int condor_discover(struct cli *cli, int argc, char **argv)
{
    static struct search search;
    struct error err;

    if (discovery_flags_parse(&search.flags, argc, argv, &err) < 0) {
        cli_fail("%s; see `gputally condor discover -help`", err.text);
        return EXIT_USAGE;
    }
    if (search.flags.help)
        return fputs(help_find("gputally condor discover")->text, stdout) < 0;
    /* To a reader that takes stderr along with stdout, these are comments. */
    log_setup("# gputally", search.flags.verbose ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING);
    if (search.flags.other_vendors)
        log_warning("-hip and -opencl are ignored: only NVIDIA GPUs are listed");
    search.probe.open_deadline = OPEN_DEADLINE;
    search.probe.call_deadline = CALL_DEADLINE;
    search.probe.patience = FOREVER;

    client_request(cli->socket, "/api/v1/status", NULL, DAEMON_DEADLINE, &search.status, NULL);

    int status = report(&search);
    json_decref(search.status);
    probe_finish(&search.probe);
    array_free(&search.found);
    return status;
}
