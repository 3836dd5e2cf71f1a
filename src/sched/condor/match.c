#include "sched/condor/pending.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

/* A dynamic slot has just what its job asked for, so the sizes are checked against the machine. */
#define FITS(resource)                                                                             \
    " && ((TARGET.SlotType =?= \"Static\" ? TARGET." resource " : TARGET.Total" resource           \
    ") >= MY.GputallyRequest" resource ") =!= false"
#define SIZES_ASIDE                                                                                \
    "\nJobStatus = 1\nRequestGPUs = 1\nRequestCpus = 1\nRequestMemory = 1\nRequestDisk = 1\n"      \
    "Requirements = MY.GputallyRequirements" FITS("GPUs") FITS("Cpus") FITS("Memory")              \
        FITS("Disk") "\n"

static int file_of(const char *text, const char *more)
{
    int fd = file_anonymous();

    if (fd >= 0 && (file_write_all(fd, text, strlen(text)) < 0 ||
                    file_write_all(fd, more, strlen(more)) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

int condor_match_open(const struct condor_settings *settings, struct error *err)
{
    static const char *const args[] = {"condor_status", "-long", "-constraint", "GPUs > 0", NULL};
    char *ads = condor_run_long(settings, args, err);

    if (!ads)
        return -1;

    int fd = file_of(ads, "");
    if (fd < 0)
        error_errno(err, "cannot keep the slots' ads");
    free(ads);
    return fd;
}

static bool is_set_aside(const char *line)
{
    static const char *const names[] = {"Requirements = ", "RequestGPUs = ", "RequestCpus = ",
                                        "RequestMemory = ", "RequestDisk = "};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncasecmp(line, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static int job_file(const struct condor_settings *settings, const struct listed_job *job)
{
    const char *args[] = {"condor_q", "-addr",     job->server, "-allusers",
                          "-long",    job->handle, NULL};
    char *ad = condor_run(settings, args, NULL), *text = NULL;
    size_t size;
    FILE *out = ad && *text_trim(ad) ? open_memstream(&text, &size) : NULL;
    int fd = -1;

    for (char *line, *rest = ad; out && (line = strsep(&rest, "\n"));)
        if (*line)
            fprintf(out, "%s%s\n", is_set_aside(line) ? "Gputally" : "", line);
    if (out && fclose(out) == 0)
        fd = file_of(text_trim(text), SIZES_ASIDE);
    free(text);
    free(ad);
    return fd;
}

/* A row is a slot's name and type, whether each side accepts the other, and the share of the one
 * job that both do. For each machine it gives true if all of its GPUs in use would do, false if
 * only some would, and null if none would. A partitionable slot may refuse for being used up. */
static json_t *read_rows(char *table)
{
    json_t *machines = json_object();

    for (char *line, *rest = table; machines && (line = strsep(&rest, "\n"));) {
        const char *share = strrchr(text_trim(line), ' '), *name = strsep(&line, " ");
        const char *host = strrchr(name, '@') ? strrchr(name, '@') + 1 : name;
        const json_t *before = json_object_get(machines, host);
        bool matches = share && text_equal(share + 1, "100.00");

        if (!share || strpbrk(host, ",[]") ||
            (!matches && (!text_equal(share + 1, "0.00") || text_after(text_trim(line), "Part"))))
            continue;
        json_object_set_new(machines, host,
                            matches ? json_boolean(!before || json_is_true(before))
                            : json_is_boolean(before) ? json_false()
                                                      : json_null());
    }
    return machines;
}

static const char *read_hosts(char *table, struct listing *listing, bool *partly)
{
    json_t *machines = read_rows(table), *fit;
    const char *host;
    char *out = table;

    if (!machines)
        return NULL;
    *partly = true;
    json_object_foreach(machines, host, fit)
        *partly &= !json_is_true(fit);
    json_object_foreach(machines, host, fit)
        if (*partly ? json_is_false(fit) : json_is_true(fit))
            out = stpcpy(stpcpy(out, out == table ? "" : ","), host);
    *out = '\0';
    json_decref(machines);
    return listing_keep(listing, table);
}

const char *condor_match(const struct condor_settings *settings, int slots,
                         const struct listed_job *job, struct listing *listing, bool *partly)
{
    char slots_path[48], job_path[48];
    const char *args[] = {"condor_q",
                          "-allusers",
                          "-jobads",
                          job_path,
                          "-slotads",
                          slots_path,
                          "-analyze:reverse,summary",
                          "-wide",
                          NULL};
    int fd = job_file(settings, job);

    if (fd < 0)
        return NULL;
    snprintf(slots_path, sizeof(slots_path), "/proc/%d/fd/%d", (int)getpid(), slots);
    snprintf(job_path, sizeof(job_path), "/proc/%d/fd/%d", (int)getpid(), fd);

    char *table = condor_run(settings, args, NULL);
    const char *hosts =
        table && strstr(table, "Matches Slot") ? read_hosts(table, listing, partly) : NULL;
    free(table);
    close(fd);
    return hosts;
}
