/* Makes each of the driver's calls once, as this process and with its environment. */
#include "cli/doctor/doctor.h"
#include "gpu/loader.h"
#include "gpu/sampler.h"
#include "owner/proc.h"
#include "util/json.h"
#include "util/text.h"

#define OPEN_DEADLINE (10 * SECOND)
#define GPU_DEADLINE  (5 * SECOND) /* for all the calls on one device */

struct probe {
    struct sampler *sampler;
    bool hung;
    char trouble[160]; /* why the child is of no more use; empty while it is */
};

struct card {
    json_t *unsupported;
    char uuid[UUID_SIZE], problem[200];
    int64_t processes, unseen, percent, memory;
    bool failed;
};

/* The answer to one call; NULL if the child hung or died. */
static const struct gpu_reply *ask(struct probe *probe, enum gpu_call call, int index,
                                   usec_t deadline, union gpu_answer **answer)
{
    const struct gpu_reply *reply = NULL;
    int state = sampler_send(probe->sampler, &(struct gpu_request){call, index, 0}, 1);

    if (state == 0)
        state = sampler_await(probe->sampler, deadline);
    if (state > 0 && (reply = sampler_next(probe->sampler, answer)))
        return reply;
    probe->hung = state == 0;
    snprintf(probe->trouble, sizeof(probe->trouble),
             probe->hung ? "the driver's %s call does not return"
                         : "the driver's library crashed in its %s call",
             call == GPU_OPEN ? "start-up" : gpu_call_name(call));
    return NULL;
}

static bool is_spot(const struct gpu_reply *reply, const union gpu_answer *answer)
{
    return reply->result == GPU_OK && reply->size > 0 && answer->samples[0].spot;
}

static void take(struct card *card, const struct gpu_reply *reply, const union gpu_answer *answer)
{
    enum gpu_call call = reply->request.call;
    bool vital = call == GPU_ATTACH || call == GPU_SAMPLES;

    if (reply->result == GPU_LOST || (reply->result == GPU_FAILED && vital)) {
        card->failed = true;
        TEXT_COPY(card->problem, answer->why);
    } else if (reply->result == GPU_UNSUPPORTED ||
               (call == GPU_SAMPLES && is_spot(reply, answer))) {
        array_add(&card->unsupported, json_string(gpu_call_name(call)));
    } else if (reply->result != GPU_OK) {
        return;
    } else if (call == GPU_ATTACH) {
        TEXT_COPY(card->uuid, answer->identity.uuid);
    } else if (call == GPU_RATE) {
        card->percent = answer->number;
    } else if (call == GPU_MEMORY) {
        card->memory = answer->memory.used;
    } else if (call == GPU_COMPUTE || call == GPU_GRAPHICS || call == GPU_MPS) {
        for (size_t i = 0; i < reply->size / sizeof(*answer->processes); i++, card->processes++)
            card->unseen += !proc_exists((pid_t)answer->processes[i].pid);
    }
}

static json_t *probe_gpu(struct probe *probe, int index)
{
    struct card card = {.unsupported = json_array(), .percent = UNKNOWN, .memory = UNKNOWN};
    usec_t deadline = clock_boot() + GPU_DEADLINE;
    bool tried = !*probe->trouble;
    struct object object = object_new();

    for (enum gpu_call call = GPU_ATTACH; call < GPU_XIDS && !card.failed && !*probe->trouble;
         call++) {
        union gpu_answer *answer;
        const struct gpu_reply *reply = ask(probe, call, index, deadline, &answer);

        /* After a second error, spot readings stand in for the ring. */
        if (reply && call == GPU_SAMPLES && reply->result == GPU_FAILED)
            reply = ask(probe, call, index, deadline, &answer);
        if (reply)
            take(&card, reply, answer);
        else
            TEXT_COPY(card.problem, probe->trouble);
    }
    object_set(&object, "uuid", json_text(card.uuid));
    object_set(&object, "index", json_integer(index));
    object_set(&object, "health",
               json_string(!tried          ? "untried"
                           : probe->hung   ? "stale"
                           : *card.problem ? "failed"
                                           : "good"));
    object_set(&object, "problem", json_text(card.problem));
    object_set(&object, "unsupported_calls", card.unsupported);
    object_set(&object, "processes", json_integer(card.processes));
    object_set(&object, "unseen_processes", json_integer(card.unseen));
    object_set(&object, "utilization", json_ratio(card.percent, card.percent == UNKNOWN ? 0 : 100));
    object_set(&object, "memory_used_bytes", json_count(card.memory, UNKNOWN));
    return object_done(&object);
}

static struct gpu_driver open_driver(struct probe *probe)
{
    struct gpu_driver driver = {.fault = FAULT_OTHER};
    union gpu_answer *answer;
    struct error err;

    if (!(probe->sampler = sampler_start(&err))) {
        TEXT_COPY(driver.problem, err.text);
    } else if (ask(probe, GPU_OPEN, GPU_NO_DEVICE, clock_boot() + OPEN_DEADLINE, &answer)) {
        driver = answer->driver;
    } else {
        driver.fault = probe->hung ? FAULT_HUNG : FAULT_OTHER;
        TEXT_COPY(driver.problem, probe->trouble);
    }
    return driver;
}

static json_t *valid_text(char *text, size_t size)
{
    text_copy(text, size, text);
    return json_text(text);
}

json_t *doctor_probe(void)
{
    struct probe probe = {0};
    struct gpu_driver driver = open_driver(&probe);
    struct object object = object_new();
    const struct gpu_reply *events = NULL;
    json_t *gpus = json_array();
    union gpu_answer *answer;
    char path[1024];

    for (int index = 0; index < driver.devices; index++)
        array_add(&gpus, probe_gpu(&probe, index));
    if (driver.devices > 0 && !*probe.trouble)
        events = ask(&probe, GPU_XIDS, GPU_NO_DEVICE, clock_boot() + GPU_DEADLINE, &answer);
    object_set(&object, "fault", json_string(gpu_fault_name(driver.fault)));
    object_set(&object, "problem", valid_text(driver.problem, sizeof(driver.problem)));
    object_set(&object, "library", json_text(driver.library));
    object_set(&object, "version", json_text(driver.version));
    object_set(&object, "search_path", json_text(loader_search_path(path, sizeof(path))));
    object_set(&object, "events", events ? json_boolean(events->result == GPU_OK) : json_null());
    object_set(&object, "gpus", gpus);
    if (probe.sampler)
        sampler_bury(probe.sampler);
    return object_done(&object);
}
