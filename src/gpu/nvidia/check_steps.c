/* The steps that the check's trials and questions are made of. */
#include <math.h>
#include <poll.h>
#include <stdarg.h>

#include "api/event.h"
#include "cli/client.h"
#include "gpu/nvidia/check.h"
#include "owner/owner.h"
#include "util/field.h"
#include "util/json.h"
#include "util/text.h"

#define TICK         (100 * MSEC)
#define END_PATIENCE (15 * SECOND)

int hardware_ask(struct hardware *it, enum gpu_call call, int64_t argument,
                 struct probe_answer *got)
{
    struct gpu_request request = {call, it->index, argument};
    struct error err;

    /* Never opened again: that is for a hang or a crash, and those end the check. */
    if (!it->probe.active)
        return error_set(&it->problem, "the driver has stopped answering");
    if (!probe_attach(&it->probe, it->index, &it->problem))
        return -1;

    enum gpu_result result = probe_ask(&it->probe, request, got, &err);
    if (result == GPU_LOST || !it->probe.active)
        return error_set(&it->problem, "%s", err.text);
    return result == GPU_OK;
}

static bool is_stranger(const struct hardware *it, int64_t pid)
{
    struct owner owner;

    ARRAY_FOREACH(ours, &it->ours)
        if (*ours == pid)
            return false;
    return owner_find((pid_t)pid, &owner) < 0 || owner.kind != OWNER_MPS_SERVER;
}

int hardware_strangers(struct hardware *it)
{
    int strangers = 0, unlisted = 0;

    for (int i = 0; i < HARDWARE_LOADS; i++)
        unlisted += it->loads[i].pid != 0;
    for (enum gpu_call call = GPU_COMPUTE; call <= GPU_MPS; call++) {
        struct probe_answer got;
        int known = hardware_ask(it, call, 0, &got);

        if (known < 0)
            return -1;
        for (size_t n = 0; known && n < got.reply->size / sizeof(struct gpu_process); n++) {
            strangers += is_stranger(it, got.value->processes[n].pid);
            for (int i = 0; i < HARDWARE_LOADS; i++)
                unlisted -= it->loads[i].pid == got.value->processes[n].pid;
        }
    }
    /* Across a PID namespace, our own loads are listed under other numbers. */
    return (int)max64(strangers - max64(unlisted, 0), 0);
}

static int read_meter(struct hardware *it)
{
    struct probe_answer got;
    int known = hardware_ask(it, GPU_POWER, 0, &got);

    if (known <= 0)
        it->meter.joules = -1;
    else if (it->meter.joules >= 0)
        it->meter.joules +=
            (double)got.value->number / 1000 * clock_seconds(clock_boot() - it->meter.at);
    it->meter.at = clock_boot();
    return known < 0 ? -1 : 0;
}

/* Sleeps until a load answers, or for at most that long. */
static int tick(struct hardware *it, usec_t longest)
{
    struct pollfd lines[HARDWARE_LOADS];

    for (int i = 0; i < HARDWARE_LOADS; i++)
        lines[i] = (struct pollfd){it->loads[i].deadline ? it->loads[i].line : -1, POLLIN, 0};
    poll(lines, HARDWARE_LOADS, clock_ms_until(clock_boot() + longest));
    if (hardware_interrupted)
        return error_set(&it->problem, "it was interrupted");
    if (read_meter(it) < 0)
        return -1;
    if (clock_boot() - it->looked_at < SECOND)
        return 0;

    int strangers = hardware_strangers(it);
    it->looked_at = clock_boot();
    it->sightings = strangers > 0 ? it->sightings + 1 : 0;
    if (it->sightings >= 2)
        return error_set(&it->problem, "another process came onto the GPU");
    return strangers < 0 ? -1 : 0;
}

int hardware_pause(struct hardware *it, usec_t length)
{
    for (usec_t end = clock_boot() + length; clock_boot() < end;)
        if (tick(it, min64(end - clock_boot(), TICK)) < 0)
            return -1;
    return 0;
}

int hardware_await(struct hardware *it)
{
    for (;;) {
        bool done = true;

        for (int i = 0; i < HARDWARE_LOADS; i++) {
            int state = cuda_load_poll(&it->loads[i], &it->problem);

            if (state < 0)
                return -1;
            done &= state > 0;
        }
        if (done)
            return 0;
        if (tick(it, TICK) < 0)
            return -1;
    }
}

static json_t *post(struct hardware *it, enum event_kind kind, const char *job, pid_t pid)
{
    struct job_event event;
    struct proc proc;
    json_t *report = NULL;

    event_prepare(&event, kind);
    TEXT_COPY(event.facts.label.scheduler, SCHEDULER_BEGIN);
    TEXT_COPY(event.facts.label.id, job);
    TEXT_COPY(event.facts.label.user, "check");
    TEXT_COPY(event.facts.gpus, it->identity.uuid);
    event.facts.gpus_known = true;
    if (pid && proc_read(pid, &proc) == 0) {
        event.facts.pid = pid;
        event.facts.pid_start = proc.id.start;
    }

    json_t *body = event_to_json(&event);
    if (client_request(it->engine, kind == EVENT_BEGIN ? "/api/v1/begin" : "/api/v1/end", body,
                       CLIENT_TIMEOUT, &report, NULL) != 200)
        error_set(&it->problem, "the process that measures did not take the job '%s'", job);
    json_decref(body);
    return report;
}

int hardware_begin(struct hardware *it, const char *job, pid_t pid)
{
    json_t *report = post(it, EVENT_BEGIN, job, pid);
    int result = report ? 0 : -1;

    json_decref(report);
    return result;
}

json_t *hardware_end(struct hardware *it, const char *job)
{
    usec_t deadline = clock_boot() + END_PATIENCE;
    json_t *report;

    while ((report = post(it, EVENT_END, job, 0)) && !field_is(report, "final") &&
           clock_boot() < deadline) {
        json_decref(report);
        if (hardware_pause(it, TICK) < 0)
            return NULL;
    }
    return report;
}

int hardware_enter(struct hardware *it, int load, const char *job, int64_t bytes)
{
    struct load_order order = {.step = LOAD_ENTER, .bytes = bytes};
    pid_t *ours = array_push(&it->ours);

    it->kept_out = false;
    if (!ours)
        return error_memory(&it->problem);
    if (cuda_load_start(&it->loads[load], &it->problem) < 0)
        return -1;
    *ours = it->loads[load].pid;
    if (job && hardware_begin(it, job, *ours) < 0)
        return -1;
    TEXT_COPY(order.uuid, it->identity.uuid);
    cuda_load_send(&it->loads[load], &order);
    if (hardware_await(it) == 0)
        return 0;
    /* A second process is refused in exclusive mode, which is no reason to stop. */
    if (load == 0 || !it->loads[load].answer.kept_out)
        return -1;
    it->kept_out = true;
    it->problem.text[0] = '\0';
    cuda_load_stop(&it->loads[load]);
    return 0;
}

void hardware_work(struct hardware *it, int load, int percent, usec_t duration)
{
    cuda_load_send(
        &it->loads[load],
        &(struct load_order){.step = LOAD_WORK, .percent = percent, .duration = duration});
}

static void show(const struct hardware *it, const char *mark, const char *name, const char *text)
{
    if (!it->options.as_json)
        printf("%-9s %-22s %s\n", mark, name, text);
    fflush(stdout);
}

void hardware_compare(struct hardware *it, const char *name, const char *unit, const json_t *ours,
                      double known, double tolerance)
{
    double value = json_number_value(ours), scale = text_equal(unit, "bytes") ? (double)MIB : 1;
    bool measured = json_is_number(ours), agrees = measured && fabs(value - known) <= tolerance;
    char text[160] = "unknown";

    if (measured)
        snprintf(text, sizeof(text), "%.2f", value / scale);
    text_append(text, sizeof(text), " against %.2f %s, within %.2f", known / scale,
                scale > 1 ? "MiB" : unit, tolerance / scale);
    show(it, agrees ? "agrees" : "DISAGREES", name, text);
    it->disagreements += !agrees;
    array_add(&it->comparisons,
              json_pack("{s:s, s:s, s:o, s:f, s:f, s:b}", "name", name, "unit", unit, "ours",
                        measured ? json_real(value) : json_null(), "known", known, "tolerance",
                        tolerance, "agrees", agrees));
}

void hardware_answer(struct hardware *it, const char *name, json_t *figures, const char *format,
                     ...)
{
    json_t *answer = figures ? figures : json_object();
    char text[256];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    show(it, figures ? "found" : "untested", name, text);
    json_object_set_new(answer, "tested", json_boolean(figures));
    json_object_set_new(answer, "answer", json_string(text));
    json_object_set_new(it->questions, name, answer);
}
