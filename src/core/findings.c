/* The stored form has a line for each finding: "KIND MICROSECONDS TEXT". The first has no text,
 * since that is the job's advice. */
#include "core/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/text.h"

#define STORED_SIZE (MOST_FINDINGS * (JOB_ADVICE_SIZE + 48))
_Static_assert(STORED_SIZE <= JOB_GPU_LIST_SIZE, "the hub takes no longer text");

static const char *const names[FINDING_KINDS] = {
    [FINDING_IDLE_START] = "idle_start",
    [FINDING_IDLE_END] = "idle_end",
    [FINDING_UNUSED_GPUS] = "unused_gpus",
    [FINDING_HANG] = "hang",
    [FINDING_CPU_PHASES] = "cpu_phases",
    [FINDING_BURSTS] = "bursts",
    [FINDING_CPU_BOUND] = "cpu_bound",
    [FINDING_WAITING_ON_IO] = "waiting_on_io",
    [FINDING_TINY_KERNELS] = "tiny_kernels",
    [FINDING_LAGGING_GPU] = "lagging_gpu",
    [FINDING_CO_TENANT] = "co_tenant",
    [FINDING_THROTTLED] = "throttled",
    [FINDING_OUTSIDE_PROCESS] = "outside_process",
    [FINDING_SUSPENDED] = "suspended",
    [FINDING_OVERSIZED_GPU] = "oversized_gpu",
    [FINDING_OVERSIZED_HOST_MEMORY] = "oversized_host_memory",
    [FINDING_OVERSIZED_CPUS] = "oversized_cpus",
    [FINDING_UNEXPLAINED] = "unexplained",
};

const char *finding_name(enum finding_kind kind)
{
    return names[kind];
}

int findings_parse_kinds(const char *list, int64_t *kinds, struct error *err)
{
    for (const char *next = list; next; next = *next ? next + 1 : NULL) {
        char name[32], known[FINDING_KINDS * 24] = "";
        enum finding_kind kind = 0;

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(next, ","), next);
        next += strcspn(next, ",");
        for (; kind < FINDING_KINDS && !text_equal(names[kind], text_trim(name)); kind++)
            text_append(known, sizeof(known), "%s%s", kind ? ", " : "", names[kind]);
        if (kind == FINDING_KINDS)
            return error_set(err, "'%s' is none of %s", name, known);
        *kinds |= INT64_C(1) << kind;
    }
    return 0;
}

bool finding_has_cost(enum finding_kind kind)
{
    return kind < FINDING_THROTTLED || kind > FINDING_OVERSIZED_CPUS;
}

struct finding *findings_add(struct findings *list, enum finding_kind kind, usec_t cost,
                             const char *format, ...)
{
    struct finding *finding = &list->at[list->count];
    va_list args;

    for (; finding > list->at && finding[-1].cost < cost; finding--)
        *finding = finding[-1];
    list->count += list->count < MOST_FINDINGS;
    finding->kind = kind;
    finding->cost = cost;
    va_start(args, format);
    vsnprintf(finding->text, sizeof(finding->text), format, args);
    va_end(args);
    return finding;
}

struct finding *findings_find(struct findings *list, enum finding_kind kind)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i].kind == kind)
            return &list->at[i];
    return NULL;
}

void findings_store(const struct findings *list, struct job *job)
{
    char stored[STORED_SIZE], text[JOB_ADVICE_SIZE];

    free(job->findings);
    job->findings = NULL;
    job->finding_kinds = 0;
    if (list->count == 0)
        return;
    stored[0] = '\0';
    text_printable(job->advice, sizeof(job->advice), list->at[0].text);
    for (int i = 0; i < list->count; i++) {
        const struct finding *finding = &list->at[i];

        job->finding_kinds |= INT64_C(1) << finding->kind;
        text_append(stored, sizeof(stored), "%s %lld %s\n", names[finding->kind],
                    (long long)finding->cost,
                    i ? text_printable(text, sizeof(text), finding->text) : "");
    }
    if (!(job->findings = strdup(stored)))
        job->finding_kinds = UNKNOWN;
}

static void load_line(const struct job *job, const char *line, struct findings *list)
{
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        const char *rest = text_after(line, names[kind]);
        char *text;

        if (!rest || *rest != ' ')
            continue;

        usec_t cost = max64(strtoll(rest, &text, 10), UNKNOWN);
        struct finding *finding = findings_add(list, kind, cost, "%s", "");
        TEXT_COPY(finding->text, *text && text[1] ? text + 1 : job->advice);
    }
}

bool findings_load(const struct job *job, struct findings *list)
{
    char stored[STORED_SIZE], *rest;

    list->count = 0;
    TEXT_COPY(stored, job->findings);
    for (char *line = strtok_r(stored, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        load_line(job, line, list);
    return job->finding_kinds != UNKNOWN;
}

void findings_add_costs(const char *stored, usec_t costs[FINDING_KINDS])
{
    for (const char *line = stored; line && *(line += *line == '\n'); line = strchr(line, '\n')) {
        size_t length = strcspn(line, " \n");

        for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
            if (*line == *names[kind] && strncmp(line, names[kind], length) == 0 &&
                !names[kind][length])
                costs[kind] += min64(max64(strtoll(line + length, NULL, 10), 0), LABEL_MOST);
    }
}
