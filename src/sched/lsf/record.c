#include "sched/lsf/jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "util/array.h"
#include "util/text.h"

#define SUBMITTED ": Submitted from host <"
#define MOST      1000000

/* Version 4 of OpenLava says "Job Id". */
static char *after_opening(char *line)
{
    const char *rest = text_after(line, "Job <");

    return (char *)(rest ? rest : text_after(line, "Job Id <"));
}

static char *find_opening(char *line)
{
    while (line && !after_opening(line))
        line = (line = strchr(line, '\n')) ? line + 1 : NULL;
    return line;
}

static const char *find_last(const char *text, const char *key)
{
    const char *last = NULL;

    for (; (text = strstr(text, key)); text++)
        last = text;
    return last;
}

/* What stands between `key` and the next '>', if the key comes just once. */
static void take_value(const char *text, const char *key, char *out, size_t size)
{
    const char *value = lsf_find(text, key);

    if (value && !lsf_find(value, key))
        snprintf(out, size, "%.*s", (int)strcspn(value, ">\n"), value);
}

/* The time that begins the line with `at` in it. Without a year, it is the last such. */
static usec_t time_of_line(const char *text, const char *at, usec_t now)
{
    time_t seconds = (time_t)(now / SECOND);
    struct tm today, when = {0};

    while (at > text && at[-1] != '\n')
        at--;
    if (!localtime_r(&seconds, &today) || !(at = strptime(at, "%a %b %d %H:%M:%S", &when)))
        return 0;
    if (!strptime(at, " %Y:", &when))
        when.tm_year = today.tm_year - (when.tm_mon > today.tm_mon + 1) +
                       (when.tm_mon == 0 && today.tm_mon == 11 && today.tm_mday == 31);
    when.tm_isdst = -1;
    return max64(mktime(&when), 0) * SECOND;
}

/* ", 4 Processors Requested", or LSF's ", 4 Task(s)". Of a range, the least. */
static int64_t slots_in(const char *line)
{
    while ((line = lsf_find(line, ", "))) {
        const char *words = line + strspn(line, DIGITS "-");

        words += *words == ' ';
        if (strspn(line, DIGITS) > 0 &&
            (text_after(words, "Processors") || text_after(words, "Task(s)")))
            return min64(max64(strtoll(line, NULL, 10), 1), MOST);
    }
    return 1;
}

static void read_wishes(const char *line, struct lsf_record *record)
{
    record->slots = slots_in(line);
    record->particular = lsf_find(line, ", Exclusive Execution");
    if (!*record->gpu_request && lsf_find(line, ", Requested GPU")) {
        TEXT_COPY(record->gpu_request, "-");
        take_value(line, ", Requested GPU <", record->gpu_request, sizeof(record->gpu_request));
    }
    for (const char *host = record->start ? NULL : lsf_find(line, "Specified Hosts <"); host;) {
        const char *end = host + strcspn(host, ">"), *next = text_after(end, ">, <");

        text_append(record->hosts, sizeof(record->hosts), "%s%.*s", *record->hosts ? "," : "",
                    (int)strcspn(host, ">+"), host);
        host = next ? next : text_after(end, ">,<");
    }
}

static void read_events(char *events, usec_t now, struct lsf_record *record)
{
    static const char *const starts[] = {"tarted on ", ": Started ", "] started "};
    const char *reasons = find_last(events, "PENDING REASONS:\n");
    /* IBM's, with what the job has from its queue or application. */
    const char *gpus = lsf_find(events, "GPU REQUIREMENT DETAILS:\n Combined: ");

    for (size_t i = 0; i < COUNT_OF(starts) && !record->start; i++) {
        const char *start = strstr(events, starts[i]), *host = start ? strpbrk(start, "<\n") : NULL;

        record->start = start ? time_of_line(events, start, now) : 0;
        if (record->start && host && *host == '<')
            snprintf(record->hosts, sizeof(record->hosts), "%.*s", (int)strcspn(host + 1, ">\n"),
                     host + 1);
    }
    if (gpus && !text_after(gpus, "-"))
        snprintf(record->gpu_request, sizeof(record->gpu_request), "%.*s", (int)strcspn(gpus, "\n"),
                 gpus);
    if (!reasons)
        return;
    record->requeued = strstr(reasons, "Requeued job is waiting") ||
                       strstr(reasons, "Waiting for scheduling after");
    record->reasons = strchr(reasons, '\n') + 1;
    reasons = record->reasons + strspn(record->reasons, "\n ");
    snprintf(record->reason, sizeof(record->reason), "%.*s", (int)strcspn(reasons, ":;\n"),
             reasons);
}

static void read_record(char *text, usec_t now, struct lsf_record *record)
{
    lsf_unwrap(text);
    take_value(text, ", Status <", record->status, sizeof(record->status));
    take_value(text, ", Project <", record->project, sizeof(record->project));

    /* The job's name and command come first, and may say anything. */
    char *line = (char *)find_last(text, SUBMITTED);
    if (!line)
        return;
    record->submit = time_of_line(text, line, now);

    char *events = line + strcspn(line, "\n");
    read_events(events, now, record);
    *events = '\0';
    read_wishes(line, record);
    record->requirement = lsf_rusage_in_bjobs(line);
}

bool lsf_record_next(char **rest, usec_t now, struct lsf_record *record)
{
    char *text = find_opening(*rest), *end;

    if (!text)
        return false;
    text = after_opening(text);
    end = strchr(text, '\n');
    if ((*rest = end ? find_opening(end + 1) : NULL))
        (*rest)[-1] = '\0';
    *record = (struct lsf_record){.number = strtoll(text, &end, 10), .slots = 1, .requirement = ""};
    if (*end == '[')
        record->index = strtoll(end + 1, NULL, 10);
    read_record(text, now, record);
    return true;
}
