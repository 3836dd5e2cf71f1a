#include "sched/condor/figures.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

#define UPDATE_AD       ".update.ad"
#define DRAFT           ".update.ad.gputally"
#define UPDATE_AD_LIMIT (1 << 20)
#define FINAL           "GPUsFinalUsage"
#define SHORTEST_RUN    (10 * MSEC) /* the times of processes are no finer */
#define MIB             (1 << 20)

static const struct attribute {
    const char *name, *field;
    int decimals;
} attributes[] = {
    {"GPUsAverageUsage", "average", 4},
    {"GPUsMemoryUsage", "memory_mib", 0},
    {"GPUsBusySecondsUsage", "busy_seconds", 3},
    {"GPUsIdleSecondsUsage", "idle_seconds", 3},
    {"GPUsEnergyJoulesUsage", "energy_joules", 1},
    {"GPUsCoverageUsage", "coverage", 4},
    {"GPUsUsage", "average", 4}, /* HTCondor 8.8's name */
    {FINAL, NULL, 0},
};

static json_t *number(double value, bool known)
{
    return known ? json_real(value) : json_null();
}

json_t *figures_json(const struct job *job, usec_t from, usec_t to, bool final)
{
    struct usage all = job_usage(job);
    int64_t peak = job_peak(job);
    double average = 0, idle = 0;
    bool known = all.allocated > 0;

    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct usage *usage = &gpu->usage;

        if (!gpu->held)
            continue;
        known &= usage_method(usage) != METHOD_UNKNOWN;
        if (!known)
            break;

        usec_t span = max64(min64(to, job->start + usage->allocated) - from, SHORTEST_RUN);
        double measured = clock_seconds(span) * (double)usage->covered / (double)usage->allocated;
        double busy = clock_seconds(usage->busy);
        average += busy < measured ? busy / measured : 1;
        double work = clock_seconds(usage_work(usage));
        idle += work < measured ? measured - work : 0;
    }

    int64_t mib = (peak + MIB - 1) / MIB;
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:b}", "average", number(average, known), "memory_mib",
        number((double)mib, peak != UNKNOWN), "busy_seconds",
        number(clock_seconds(all.busy), known), "idle_seconds", number(idle, known),
        "energy_joules", number((double)all.energy / 1000, all.metered > 0), "coverage",
        number((double)all.covered / (double)max64(usage_runnable(&all), 1), all.allocated),
        "final", final, "completed", job->label.end_reason == END_COMPLETED);
}

/* A job that did not complete may run again. The schedd then keeps its figures until the shadow's
 * next update, 15 minutes later, and nothing on this machine can hasten that. So their mark is an
 * expression, which the next start makes 0. */
static void format_final(const json_t *figures, int64_t run, char text[FIGURES_TEXT_SIZE])
{
    bool final = json_integer_value(json_object_get(figures, "final"));

    if (final && run > 0 && !json_is_true(json_object_get(figures, "completed")))
        text_append(text, FIGURES_TEXT_SIZE, FINAL " = int(" FIGURES_RUN " =?= %lld)\n",
                    (long long)run);
    else
        text_append(text, FIGURES_TEXT_SIZE, FINAL " = %d\n", final);
}

void figures_format(const json_t *figures, int64_t run, char text[FIGURES_TEXT_SIZE])
{
    *text = '\0';
    for (const struct attribute *it = attributes; it->field; it++) {
        const json_t *field = json_object_get(figures, it->field);
        double value = json_number_value(field);

        if (json_is_number(field) && value >= 0 && value < 1e15)
            text_append(text, FIGURES_TEXT_SIZE, "%s = %.*f\n", it->name, it->decimals, value);
        else
            text_append(text, FIGURES_TEXT_SIZE, "%s = undefined\n", it->name);
    }
    format_final(figures, run, text);
}

/* The text, to be freed; or NULL. In older layouts the job may have put anything in its place. */
static char *load(int folder)
{
    int fd = openat(folder, UPDATE_AD, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char *text = NULL;
    struct stat st;

    if (fd < 0)
        return NULL;
    if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_size <= UPDATE_AD_LIMIT &&
        (text = calloc(1, (size_t)st.st_size + 1)) && read(fd, text, (size_t)st.st_size) < 0)
        *text = '\0';
    close(fd);
    return text;
}

static bool is_ours(const char *line)
{
    size_t length = strcspn(line, " \t=");

    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (strlen(attributes[i].name) == length &&
            strncasecmp(line, attributes[i].name, length) == 0)
            return true;
    return false;
}

/* The starter reads as far as the first line that it cannot parse, and a later value wins. So ours
 * go first, and no line that could be another value for them follows. */
static int write_draft(int fd, const char *text, char *old)
{
    FILE *out = fdopen(fd, "w");
    char *rest;

    if (!out) {
        close(fd);
        return -1;
    }
    fputs(text, out);
    for (char *line = old ? strtok_r(old, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest))
        if (!is_ours(line) && strchr(line, '=') && strchr(line, '=') > line &&
            strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_") + 1 ==
                (size_t)(strchr(line, '=') - line))
            fprintf(out, "%s\n", line);

    bool whole = !ferror(out) && fchmod(fd, 0644) == 0;
    return fclose(out) == 0 && whole ? 0 : -1;
}

int figures_deposit(int folder, const char *text)
{
    unlinkat(folder, DRAFT, 0);

    int fd = openat(folder, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return -1;

    char *old = load(folder);
    int result = write_draft(fd, text, old) < 0 ? -1 : renameat(folder, DRAFT, folder, UPDATE_AD);
    free(old);
    /* Left behind, it would be sent home with the job's output. */
    if (result < 0)
        unlinkat(folder, DRAFT, 0);
    return result;
}

bool figures_deposited(int folder, bool final)
{
    char *text = load(folder);
    const char *line = text ? strstr(text, "\n" FINAL " = ") : NULL;
    bool found = line && !(final && text_after(line, "\n" FINAL " = 0"));

    free(text);
    return found;
}
