#include "tool/phase.h"

#include "model/engine.h"
#include "tool/value.h"
#include "util/text.h"
#include "util/units.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

/* A longer queue rides out more of a busy machine's delays, but outlasts a killed load by more. */
#define SLICE       (20 * MSEC)
#define QUEUE_AHEAD (80 * MSEC)

#define FULL_LOAD_OF_LIMIT 0.9

static const char *const engines[VIDEO_ENGINES] = {"enc", "dec", "jpeg", "ofa"};

static int parse_item(const char *key, const char *text, struct phase *phase, struct error *err)
{
    if (text_equal(key, "util"))
        return value_decimal(text, 100, &phase->percent, err);
    for (size_t i = 0; i < VIDEO_ENGINES; i++) {
        if (!text_equal(key, engines[i]))
            continue;
        if (phase->video > 0)
            return error_set(err, "a phase has only one video engine");
        phase->engine = (int64_t)i;
        return value_decimal(text, 100, &phase->video, err);
    }
    if (text_equal(key, "sm"))
        return integer_parse(text, 0, 100, &phase->sm_percent, err);
    if (text_equal(key, "tensor"))
        return integer_parse(text, 0, 100, &phase->tensor_percent, err);
    if (text_equal(key, "cpu"))
        return value_decimal(text, 1, &phase->cpu, err);
    if (text_equal(key, "watts"))
        return value_decimal(text, 10000, &phase->watts, err);
    if (text_equal(key, "mem"))
        return value_memory(text, &phase->bytes, err);
    if (text_equal(key, "for"))
        return value_span(text, &phase->duration, err);
    if (!text_equal(key, "context"))
        return error_set(err,
                         "not one of: util, mem, for, cpu, watts, context, sm, tensor, enc, dec, "
                         "jpeg, ofa");

    int64_t has_context;
    if (value_choice(text, value_yes_no, &has_context, err) < 0)
        return -1;
    phase->has_context = has_context;
    return 0;
}

int phase_parse(const char *text, struct phase *phase, struct error *err)
{
    char copy[256], *rest = copy;
    if (!TEXT_COPY(copy, text))
        return error_set(err, "too long");

    *phase = (struct phase){.watts = -1, .sm_percent = 100, .has_context = true};
    for (char *key; (key = strsep(&rest, ","));) {
        const char *value = value_split(key, err);
        if (!value)
            return -1;
        if (parse_item(key, value, phase, err) < 0)
            return error_set(err, "%s: %s", key, err->text);
    }
    if (phase->duration == 0)
        return error_set(err, "it needs a length, such as for=10s or for=forever");
    if (!phase->has_context && (phase->percent > 0 || phase->video > 0 || phase->bytes > 0))
        return error_set(err, "util and mem need a context");
    return 0;
}

int phase_enter(const struct sim *sim, const struct phase *phase, struct sim_load **loads,
                int count, struct error *err)
{
    for (int i = 0; i < count; i++) {
        unsigned rival = phase->has_context ? engine_make_context(sim, loads[i]) : 0;
        if (rival)
            return error_set(err, "GPU %u is busy: in exclusive compute mode, and PID %u has it",
                             loads[i]->gpu, rival);
        if (phase->bytes > loads[i]->peak_bytes)
            loads[i]->peak_bytes = phase->bytes;
        loads[i]->bytes = phase->bytes;
        loads[i]->sm_percent = phase->sm_percent;
        loads[i]->tensor_percent = phase->tensor_percent;
        if (phase->video > 0)
            loads[i]->video_engine = (uint32_t)phase->engine;
        loads[i]->has_context = phase->has_context;
    }
    return 0;
}

static double watts_above_idle(const struct sim_gpu *gpu, const struct phase *phase)
{
    double idle = gpu->knobs[KNOB_IDLE_WATTS];
    double full = gpu->knobs[KNOB_LIMIT_WATTS] * FULL_LOAD_OF_LIMIT;
    double above = phase->watts >= 0 ? phase->watts - idle : (full - idle) * phase->percent / 100;
    return above > 0 ? above : 0;
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static void burn(int64_t cpu_target, int64_t until)
{
    while (cpu_time() < cpu_target && state_now() < until)
        for (volatile int spin = 0; spin < 20000; spin++)
            continue;
}

void phase_run(const struct sim *sim, const struct phase *phase, struct sim_load **loads, int count,
               int64_t start, const char *announcement)
{
    bool works = phase->percent > 0 || phase->video > 0 || phase->watts > 0;
    int64_t end = start + phase->duration, queued = start, cpu_start = cpu_time(), now;

    do {
        now = state_now();
        int64_t until = min64(now + QUEUE_AHEAD, end);
        for (int i = 0; works && queued < until && i < count; i++)
            engine_queue(sim, loads[i], queued, until, phase->percent / 100,
                         watts_above_idle(&sim->state->gpus[loads[i]->gpu], phase));
        for (int i = 0; phase->video > 0 && i < count; i++)
            engine_queue_video(sim, loads[i], queued, until, phase->video / 100);
        queued = until;

        if (announcement) {
            puts(announcement);
            fflush(stdout);
            announcement = NULL;
        }

        now = min64(now + (works || phase->cpu > 0 ? SLICE : HOUR), end);
        burn(cpu_start + (int64_t)(phase->cpu * (now - start)), now);
        state_sleep_until(now);
    } while (now < end);
}
