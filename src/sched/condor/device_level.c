/* gputally condor monitor --device-level: condor_gpu_utilization's protocol, with no daemon. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "gpu/probe.h"
#include "sched/condor/cli.h"
#include "sched/condor/discovery.h"
#include "util/file.h"
#include "util/log.h"
#include "util/output.h"
#include "util/text.h"

/* A period, two calls that hang and the start of new children fit in the ring's span of 12 s. */
#define LOOK_PERIOD      (5 * SECOND)
#define CALL_DEADLINE    (3 * SECOND)
#define LOOKS_PER_REPORT 2
#define OPEN_DEADLINE    MINUTE
#define PATIENCE         (5 * MINUTE)
#define LONGEST_PAUSE    MINUTE
#define FIRST_RENEWAL    (30 * SECOND)
#define LONGEST_RENEWAL  (16 * MINUTE)
#define MIB              (INT64_C(1) << 20)

/* What has not been reported yet. */
struct use {
    usec_t covered;
    int64_t percent_usec;
    int64_t peak_bytes; /* or UNKNOWN */
};

struct card {
    char uuid[UUID_SIZE]; /* empty for a free place */
    bool answered;        /* at the latest look */
    struct ring ring;
    usec_t until;
    struct use use;
};

struct monitor {
    struct probe probe;
    /* The startd ties a tag to its first GPU for good, so a place outlasts a change of index. */
    struct card cards[GPU_MAX_DEVICES];
    bool failing[GPU_MAX_DEVICES]; /* by index */
    struct error problem;          /* with the driver, as last logged */
    usec_t renewal, renew_at;
};

static struct card *find_card(struct monitor *monitor, int index, const char *uuid)
{
    for (int i = 0; i < GPU_MAX_DEVICES; i++)
        if (text_equal(monitor->cards[i].uuid, uuid))
            return &monitor->cards[i];
    for (int i = 0; i < GPU_MAX_DEVICES; i++) {
        struct card *card = &monitor->cards[(index + i) % GPU_MAX_DEVICES];

        if (!*card->uuid) {
            /* What the ring holds now may have been reported by the monitor before this one. */
            *card = (struct card){.until = clock_boot(), .use.peak_bytes = UNKNOWN};
            TEXT_COPY(card->uuid, uuid);
            return card;
        }
    }
    return NULL;
}

static void add_steps(struct card *card, const struct steps *steps)
{
    ARRAY_FOREACH(step, &steps->list) {
        if (step->percent != PERCENT_GAP) {
            card->use.covered += step->end - card->until;
            card->use.percent_usec += (step->end - card->until) * step->percent;
        }
        card->until = step->end;
    }
}

static enum gpu_result read_ring(struct probe *probe, int index, struct card *card,
                                 struct error *err)
{
    struct steps steps = {.until = card->until};
    struct probe_answer got;
    enum gpu_result result =
        probe_ask(probe, (struct gpu_request){GPU_SAMPLES, index, card->ring.spot}, &got, err);

    if (result == GPU_OK &&
        ring_drain(&card->ring, got.value->samples, got.reply->size / sizeof(struct ring_sample),
                   got.reply->clocks[HOST_BOOT], got.reply->clocks, &steps) &&
        (result = probe_ask(probe, (struct gpu_request){GPU_RATE, index, 0}, &got, err)) == GPU_OK)
        ring_confirm(&card->ring, (int)got.value->number, &steps);
    add_steps(card, &steps);
    array_free(&steps.list);
    return result;
}

static enum gpu_result read_counters(struct probe *probe, int index, int64_t instance,
                                     struct card *card, struct error *err)
{
    struct probe_answer got;
    enum gpu_result result =
        probe_ask(probe, (struct gpu_request){GPU_ACTIVITY, index, instance}, &got, err);

    if (result == GPU_OK && got.value->activity.busy != UNKNOWN) {
        card->use.covered += got.value->activity.span;
        card->use.percent_usec += got.value->activity.span * got.value->activity.busy / 10000;
    }
    return result;
}

static enum gpu_result read_memory(struct probe *probe, int index, int64_t instance,
                                   struct card *card, struct error *err)
{
    struct probe_answer got;
    enum gpu_result result =
        probe_ask(probe, (struct gpu_request){GPU_MEMORY, index, instance}, &got, err);

    if (result == GPU_OK)
        card->use.peak_bytes = max64(card->use.peak_bytes, got.value->memory.used);
    return result;
}

static bool is_failure(enum gpu_result result)
{
    return result != GPU_OK && result != GPU_UNSUPPORTED;
}

/* Returns how many MIG instances stand for the GPU. Their places come after those of the GPUs. */
static int look_at_instances(struct monitor *monitor, int index, struct error *err)
{
    struct gpu_instance instances[GPU_MAX_INSTANCES];
    struct probe *probe = &monitor->probe;
    struct probe_answer got;
    enum gpu_result result =
        probe_ask(probe, (struct gpu_request){GPU_INSTANCES, index, 0}, &got, err);

    if (result != GPU_OK)
        return is_failure(result) ? -1 : 0;

    int count = (int)(got.reply->size / sizeof(*instances));
    memcpy(instances, got.value->instances, got.reply->size);
    for (const struct gpu_instance *each = instances; each < instances + count; each++) {
        struct card *card = discovery_is_uuid(each->uuid)
                                ? find_card(monitor, probe->driver.devices, each->uuid)
                                : NULL;

        if (!card)
            continue;
        if (is_failure(read_counters(probe, index, each->place + 1, card, err)) ||
            is_failure(read_memory(probe, index, each->place + 1, card, err)))
            return -1;
        card->answered = true;
    }
    return count;
}

static int look_at(struct monitor *monitor, int index, struct error *err)
{
    const struct gpu_identity *identity = probe_attach(&monitor->probe, index, err);
    struct card *card;

    if (!identity)
        return -1;
    if (!discovery_is_uuid(identity->uuid))
        return error_set(err, "'%s' is not a UUID", identity->uuid);
    if (!(card = find_card(monitor, index, identity->uuid)))
        return error_set(err, "%d other GPUs have been seen, which is the limit", GPU_MAX_DEVICES);

    enum gpu_result ring = read_ring(&monitor->probe, index, card, err);
    int instances = ring == GPU_UNSUPPORTED ? look_at_instances(monitor, index, err) : 0;
    if (instances > 0)
        return 0;
    if (instances == 0 && ring == GPU_UNSUPPORTED)
        ring = read_counters(&monitor->probe, index, 0, card, err);
    if (instances < 0 || is_failure(ring) ||
        is_failure(read_memory(&monitor->probe, index, 0, card, err)))
        return -1;
    card->answered = true;
    return 0;
}

/* A GPU that has been mended may be seen only by a library that has started since. */
static void renew_library(struct monitor *monitor, bool trouble)
{
    usec_t now = clock_boot();

    if (!trouble) {
        monitor->renewal = 0;
    } else if (!monitor->renewal || now >= monitor->renew_at) {
        if (monitor->renewal)
            probe_close(&monitor->probe);
        monitor->renewal = min64(max64(2 * monitor->renewal, FIRST_RENEWAL), LONGEST_RENEWAL);
        monitor->renew_at = now + monitor->renewal;
    }
}

static void look(struct monitor *monitor)
{
    bool trouble = false;

    for (int i = 0; i < GPU_MAX_DEVICES; i++)
        monitor->cards[i].answered = false;
    for (int index = 0; index < monitor->probe.driver.devices; index++) {
        struct error err;
        bool failing = look_at(monitor, index, &err) < 0;

        if (failing && !monitor->failing[index])
            log_warning("GPU %d is not reported: %s; will keep trying", index, err.text);
        if (!failing && monitor->failing[index])
            log_info("GPU %d answers again", index);
        monitor->failing[index] = failing;
        trouble |= failing;
    }
    renew_library(monitor, trouble);
}

/* One write of less than PIPE_BUF, so that no signal can leave a block half printed. */
static int report_card(struct card *card, int place)
{
    const struct use *use = &card->use;
    char block[512];

    if (!card->answered || (use->covered == 0 && use->peak_bytes == UNKNOWN))
        return 0;
    snprintf(block, sizeof(block),
             "SlotMergeConstraint = StringListMember(\"CUDA%d\", AssignedGPUs)"
             " || StringListMember(\"%.*s\", AssignedGPUs)"
             " || StringListMember(\"%s\", AssignedGPUs)\n",
             place, DISCOVERY_SHORT_ID, card->uuid, card->uuid);
    if (use->covered > 0)
        text_append(block, sizeof(block), "UptimeGPUsSeconds = %.6f\n",
                    clock_seconds(use->percent_usec / 100));
    if (use->peak_bytes != UNKNOWN)
        text_append(block, sizeof(block), "UptimeGPUsMemoryPeakUsage = %" PRId64 "\n",
                    (use->peak_bytes + MIB - 1) / MIB);
    text_append(block, sizeof(block), "- GPUsSlot%d\n", place);
    card->use = (struct use){.peak_bytes = UNKNOWN};
    return file_write_all(STDOUT_FILENO, block, strlen(block));
}

static int report(struct monitor *monitor)
{
    for (int place = 0; place < GPU_MAX_DEVICES; place++)
        if (report_card(&monitor->cards[place], place) < 0)
            return -1;
    return 0;
}

static bool open_driver(struct monitor *monitor)
{
    struct error err = {""};
    bool open = probe_open(&monitor->probe, &err) == 0;

    if (!open && !text_equal(err.text, monitor->problem.text))
        log_warning("no GPU can be measured: %s; will keep trying", err.text);
    if (open && *monitor->problem.text)
        log_info("the driver answers");
    monitor->problem = err;
    return open;
}

/* SIGTERM keeps its default action: nothing needs saving, and the children die with us. */
int condor_device_level(void)
{
    static struct monitor monitor;
    usec_t next = clock_boot(), pause = 0;
    unsigned looks = 0;
    int status = EXIT_OK;

    output_ignore_hangups();
    monitor.probe.open_deadline = OPEN_DEADLINE;
    monitor.probe.call_deadline = CALL_DEADLINE;
    monitor.probe.patience = PATIENCE;
    while (status == EXIT_OK && output_sleep_until(next)) {
        if (!open_driver(&monitor)) {
            pause = min64(max64(2 * pause, SECOND), LONGEST_PAUSE);
            next = clock_boot() + pause;
            continue;
        }
        pause = 0;
        next = clock_boot() + LOOK_PERIOD;
        look(&monitor);
        if (looks > 0 && looks % LOOKS_PER_REPORT == 0 && report(&monitor) < 0) {
            if (errno == EPIPE)
                break;
            log_error("cannot write the output: %s", strerror(errno));
            status = EXIT_FAILED;
        }
        looks++;
    }
    probe_finish(&monitor.probe);
    return status;
}
