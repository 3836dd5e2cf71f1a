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
    const char *found = strstr(text, key);

    if (found && !strstr(found + 1, key))
        snprintf(out, size, "%.*s", (int)strcspn(found + strlen(key), ">\n"), found + strlen(key));
}

/* The time that begins the line with `at` in it. It has no year, so it is the last such. */
static usec_t time_of_line(const char *text, const char *at, usec_t now)
{
    time_t seconds = (time_t)(now / SECOND);
    struct tm today, when = {0};

    while (at > text && at[-1] != '\n')
        at--;
    if (!localtime_r(&seconds, &today) || !strptime(at, "%a %b %d %H:%M:%S", &when))
        return 0;
    when.tm_year = today.tm_year - (when.tm_mon > today.tm_mon + 1) +
                   (when.tm_mon == 0 && today.tm_mon == 11 && today.tm_mday == 31);
    when.tm_isdst = -1;
    return max64(mktime(&when), 0) * SECOND;
}

/* ", 4 Processors Requested", or LSF's ", 4 Task(s)". Of a range, the least. */
static int64_t slots_in(const char *line)
{
    const char *end = strstr(line, " Processors Requested");

    if (!end && !(end = strstr(line, " Task(s)")))
        return 1;
    while (end > line && end[-1] != ' ')
        end--;
    return min64(max64(strtoll(end, NULL, 10), 1), MOST);
}

static void read_wishes(const char *line, struct lsf_record *record)
{
    const char *hosts = strstr(line, "Specified Hosts <"), *gpu = strstr(line, "Requested GPU");

    record->slots = slots_in(line);
    if (gpu) {
        const char *count = strstr(gpu, "num=");

        record->native_gpus = count ? min64(max64(strtoll(count + 4, NULL, 10), 0), MOST) : 1;
        if (count && text_after(count + 4 + strspn(count + 4, "0123456789"), "/task"))
            record->native_gpus = min64(record->native_gpus * record->slots, MOST);
    }
    for (hosts = hosts ? strchr(hosts, '<') + 1 : NULL; hosts;
         hosts = text_after(hosts + strcspn(hosts, ">"), ">, <"))
        text_append(record->hosts, sizeof(record->hosts), "%s%.*s", *record->hosts ? "," : "",
                    (int)strcspn(hosts, ">+"), hosts);
}

/* A job has a reason for each group of hosts, and one host that lacks only GPUs is enough. */
static void read_reasons(const char *events, struct lsf_record *record)
{
    static const char *const hardware[] = {
        "reserving resource (gpu)", "reserving resource (ngpus", "enough GPU",
        "Not enough job slot(s)",   " Job slot limit reached",
    };
    const char *reasons = strstr(events, "PENDING REASONS:\n");

    record->stopped_by_admin = strstr(events, "admin or root");
    if (!reasons)
        return;
    for (size_t i = 0; i < COUNT_OF(hardware); i++)
        record->wants_hardware |= strstr(reasons, hardware[i]) != NULL;
    record->requeued = strstr(reasons, "Requeued job is waiting");
    reasons = strchr(reasons, '\n');
    reasons += strspn(reasons, "\n ");
    snprintf(record->reason, sizeof(record->reason), "%.*s", (int)strcspn(reasons, ":;\n"),
             reasons);
}

static void read_record(char *text, usec_t now, struct lsf_record *record)
{
    static const char *const starts[] = {"tarted on ", ": Started ", "] started "};

    lsf_unwrap(text);
    take_value(text, ", Status <", record->status, sizeof(record->status));
    take_value(text, ", Project <", record->project, sizeof(record->project));

    /* The job's name and command come first, and may say anything. */
    char *line = (char *)find_last(text, SUBMITTED);
    if (!line)
        return;
    record->submit = time_of_line(text, line, now);

    char *events = line + strcspn(line, "\n");
    for (size_t i = 0; i < COUNT_OF(starts) && !record->start; i++)
        if (strstr(events, starts[i]))
            record->start = time_of_line(events, strstr(events, starts[i]), now);
    read_reasons(events, record);
    *events = '\0';
    read_wishes(line, record);
    if (lsf_rusage_parse(lsf_rusage_in_bjobs(line), &record->rusage, NULL) < 0)
        record->rusage = (struct lsf_rusage){0};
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
    *record = (struct lsf_record){.number = strtoll(text, &end, 10), .slots = 1};
    if (*end == '[')
        record->index = strtoll(end + 1, NULL, 10);
    read_record(text, now, record);
    return true;
}
