/* Which GPU may be put under load: one that CUDA may use here, and that is nobody else's. */
#include <strings.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/lease_client.h"
#include "gpu/nvidia/check.h"
#include "gpu/nvidia/nvml.h"
#include "owner/owner.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

/* Signs of a process that no list names, as from outside a container. No driver keeps this much
 * memory for itself, or stays this busy once it has started. */
#define HIDDEN_BYTES   (1024 * MIB)
#define HIDDEN_PERCENT 50
/* A daemon whose driver is slow for a moment grants nothing at once. */
#define LEASE_PATIENCE (5 * SECOND)

enum fitness {
    FIT,
    TAKEN,
    UNFIT,
};

#define REFUSE(fitness, ...) (error_set(&it->problem, __VA_ARGS__), (fitness))

static int list_usable(struct hardware *it)
{
    struct cuda_load *load = &it->loads[0];
    int state = -1;

    if (cuda_load_start(load, &it->problem) == 0) {
        cuda_load_send(load, &(struct load_order){.step = LOAD_LIST});
        while ((state = cuda_load_poll(load, &it->problem)) == 0 && !hardware_interrupted)
            usleep(10 * MSEC);
    }
    cuda_load_stop(load);
    return state == 0 ? error_set(&it->problem, "interrupted") : state;
}

static bool is_our_job(const char *id)
{
    struct owner owner;

    return text_equal(id, getenv("GPUTALLY_LEASE")) ||
           (owner_find(getpid(), &owner) == 0 && owner.scheduler && text_equal(id, owner.id));
}

/* A job keeps its GPU while it computes on the CPU, and only the daemon knows of that. */
static enum fitness ask_daemon(struct hardware *it, const struct cli *cli)
{
    json_t *status;
    int code = client_request(cli->socket, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, NULL);
    const json_t *gpus = json_object_get(status, "gpus");
    enum fitness fitness = FIT;
    bool vacant = false;

    if (code != 200 && (code > 0 || (errno != ENOENT && errno != ECONNREFUSED)))
        return REFUSE(TAKEN, "gputallyd does not say whether a job holds it");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i), *jobs = json_object_get(gpu, "jobs");
        const char *state = field_text(gpu, "state");
        const char *holder = json_string_value(json_array_get(jobs, 0));

        if (!text_equal(field_text(gpu, "uuid"), it->identity.uuid))
            continue;
        vacant = text_equal(state, "free");
        if (!vacant &&
            !(text_equal(state, "held") && json_array_size(jobs) == 1 && is_our_job(holder)))
            fitness = REFUSE(TAKEN, "gputallyd has it as %s", state);
    }
    json_decref(status);
    if (!vacant)
        return fitness;

    /* A lease keeps others off, where the node has leases. It ends when we do. */
    struct order order;
    json_t *grant = NULL;

    order_init(&order, ORDER_RUN);
    order.gpus = 1;
    TEXT_COPY(order.ids, it->identity.uuid);

    enum lease_outcome outcome = lease_obtain(cli, &order, LEASE_PATIENCE, &grant, &it->problem);
    json_decref(grant);
    if (outcome == LEASE_REFUSED)
        log_warning("GPU %d is not leased for the check: %s", it->index, it->problem.text);
    return outcome == LEASE_NOT_NOW || outcome == LEASE_UNREACHABLE ? TAKEN : FIT;
}

static enum fitness look_for_hidden_use(struct hardware *it)
{
    struct probe_answer got;
    int known = hardware_ask(it, GPU_MEMORY, 0, &got);

    if (known > 0 && got.value->memory.used > HIDDEN_BYTES)
        return REFUSE(TAKEN, "%s of its memory is in use",
                      size_format(got.value->memory.used).text);
    /* The driver's own start shows as work for a second. */
    for (int tries = 0; known >= 0 && tries < 5; tries++) {
        usleep(tries ? 500 * MSEC : 0);
        known = hardware_ask(it, GPU_RATE, 0, &got);
        if (known == 0 || (known > 0 && got.value->number < HIDDEN_PERCENT))
            return FIT;
    }
    return known < 0 ? UNFIT : REFUSE(TAKEN, "it is busy");
}

static enum fitness judge(struct hardware *it, const struct cli *cli)
{
    struct probe_answer got;
    int count = hardware_ask(it, GPU_DESCRIBE, GPU_WHOLE, &got);

    if (count > 0 && got.value->description.partitioned)
        return REFUSE(UNFIT, "it is in MIG mode, and the check needs a whole GPU");
    if (!text_in_list(it->loads[0].answer.uuids, it->identity.uuid))
        return REFUSE(UNFIT, "CUDA may not use it here; see CUDA_VISIBLE_DEVICES");
    if (count < 0 || (count = hardware_strangers(it)) < 0)
        return UNFIT;
    if (count > 0)
        return REFUSE(TAKEN, "it is in use, by %d process%s", count, count == 1 ? "" : "es");

    enum fitness fitness = look_for_hidden_use(it);
    return fitness == FIT ? ask_daemon(it, cli) : fitness;
}

/* With a NULL uuid, whether it may turn out to be. */
static bool is_wanted(const char *word, int index, const char *uuid)
{
    int64_t number;

    if (word && integer_parse(word, 0, INT32_MAX, &number, NULL) == 0)
        return number == index;
    return !word || !uuid ||
           (strlen(word) > strlen("GPU-") && strncasecmp(word, uuid, strlen(word)) == 0);
}

int hardware_choose(struct hardware *it, const struct cli *cli)
{
    const char *word = it->options.gpu;
    bool tried = false, taken = false;

    if (probe_open(&it->probe, &it->problem) < 0)
        return cli_fail("%s; `gputally doctor` says more", it->problem.text);
    if (it->probe.driver.made_by[gpu_vendor_number(&nvidia_vendor)] == 0)
        return cli_fail("the check makes its loads with CUDA, and this node has no NVIDIA GPU");
    if (list_usable(it) < 0)
        return cli_fail("%s", it->problem.text);
    for (it->index = 0; it->index < it->probe.driver.made_by[gpu_vendor_number(&nvidia_vendor)];
         it->index++) {
        if (!is_wanted(word, it->index, NULL) || hardware_interrupted)
            continue;

        const struct gpu_identity *identity = probe_attach(&it->probe, it->index, &it->problem);
        if (identity && !is_wanted(word, it->index, identity->uuid))
            continue;
        if (identity)
            it->identity = *identity;

        enum fitness fitness = identity ? judge(it, cli) : UNFIT;
        if (fitness == FIT)
            return EXIT_OK;
        log_info("GPU %d is left alone: %s", it->index, it->problem.text);
        tried = true;
        taken |= fitness == TAKEN;
    }
    if (!tried && word && !hardware_interrupted)
        return cli_fail("unknown GPU '%.64s': this node has %d of NVIDIA's", word,
                        it->probe.driver.made_by[gpu_vendor_number(&nvidia_vendor)]);
    cli_fail(taken ? "no GPU is free for the check" : "no GPU can be checked");
    return taken ? EXIT_NO_GPU : EXIT_FAILED;
}
