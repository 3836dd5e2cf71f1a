#include "sched/condor/monitor.h"

#include <stdio.h>
#include <strings.h>

#include "sched/condor/figures.h"
#include "util/file.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_SLOTS 4096

static const char wanted[] =
    "Name,AssignedGPUs,DetectedGPUs,OfflineGPUs,Cpus,UidDomain,JobId,JobStart,"
    "RemoteUser,RemoteScheddName,ClientMachine,AccountingGroup,"
    "Memory,QDate,AllowedExecuteDuration,AllowedJobDuration," FIGURES_RUN;

/* An ad keeps the letter case in which each name was first written. */
static const json_t *attribute(json_t *ad, const char *name)
{
    const char *key;
    json_t *value;

    json_object_foreach(ad, key, value)
        if (strcasecmp(key, name) == 0)
            return value;
    return NULL;
}

static const char *text_of(json_t *ad, const char *name)
{
    const char *text = json_string_value(attribute(ad, name));

    return text ? text : "";
}

/* 0 if it is absent or absurd. */
static int64_t amount_of(json_t *ad, const char *name, int64_t unit)
{
    json_int_t count = json_integer_value(attribute(ad, name));

    return count > 0 && count <= LABEL_MOST / unit ? count * unit : 0;
}

/* A name from another domain keeps that domain, so that it is never taken for a local user's. */
static void take_name(char *out, size_t size, const char *name, const char *local_domain)
{
    const char *at = strrchr(name, '@');
    char *cut = strrchr(text_printable(out, size, name), '@');

    if (at && cut && strcasecmp(at + 1, local_domain) == 0)
        *cut = '\0';
}

static void take_job(struct condor_slot *slot, json_t *ad)
{
    const char *id = text_of(ad, "JobId"), *schedd = text_of(ad, "RemoteScheddName");
    struct job_label *job = &slot->job;

    if (!*id || id[strspn(id, "0123456789.")] || !TEXT_COPY(job->id, id))
        return;
    slot->job_start = max64(json_integer_value(attribute(ad, "JobStart")), 0);
    slot->start_date = amount_of(ad, FIGURES_RUN, 1);
    TEXT_COPY(job->scheduler, "condor");
    schedd = *schedd ? schedd : text_of(ad, "ClientMachine");
    text_printable(job->scope, sizeof(job->scope), *schedd ? schedd : "unknown");
    take_name(job->user, sizeof(job->user), text_of(ad, "RemoteUser"), text_of(ad, "UidDomain"));
    take_name(job->account, sizeof(job->account), text_of(ad, "AccountingGroup"),
              text_of(ad, "UidDomain"));
    job->cpus = min64(max64(json_integer_value(attribute(ad, "Cpus")), 0), INT32_MAX);
    job->host_memory = amount_of(ad, "Memory", 1 << 20);
    job->submit = amount_of(ad, "QDate", SECOND);
    job->time_limit = amount_of(ad, "AllowedJobDuration", SECOND);
    if (!job->time_limit)
        job->time_limit = amount_of(ad, "AllowedExecuteDuration", SECOND);
}

static void take_slot(struct condor_slots *slots, json_t *ad)
{
    struct condor_slot *slot = &slots->all.at[slots->all.count++];

    memset(slot, 0, sizeof(*slot));
    slot->job.uid = UNKNOWN;
    TEXT_COPY(slot->name, text_of(ad, "Name"));
    snprintf(slot->job.slot, sizeof(slot->job.slot), "%.*s", (int)strcspn(slot->name, "@"),
             slot->name);
    TEXT_COPY(slot->gpus, text_of(ad, "AssignedGPUs"));
    if (*text_of(ad, "DetectedGPUs"))
        TEXT_COPY(slots->detected, text_of(ad, "DetectedGPUs"));
    else /* Old versions give only their number. */
        text_append(slots->detected, sizeof(slots->detected), "%s,%s,", slot->gpus,
                    text_of(ad, "OfflineGPUs"));
    take_job(slot, ad);
}

int condor_slots_parse(struct condor_slots *slots, const char *json, struct error *err)
{
    size_t size = strlen(json) + 1;
    char *valid = malloc(size);
    int result = 0;

    if (!valid)
        return error_memory(err);
    /* One job's stray bytes must not hide every other job. */
    text_copy(valid, size, json);

    json_t *ads = json_parse_with(valid, strlen(valid), JSON_ALLOW_NUL, NULL);
    size_t count = json_array_size(ads);
    if (count == 0 || count > MOST_SLOTS) {
        result = error_set(err, "condor_status gave no list of 1 to %d slots", MOST_SLOTS);
    } else if (array_reserve(&slots->all, count) < 0) {
        result = error_memory(err);
    } else {
        slots->all.count = 0;
        *slots->detected = '\0';
        for (size_t i = 0; i < count; i++)
            take_slot(slots, json_array_get(ads, i));
    }
    json_decref(ads);
    free(valid);
    return result;
}

int condor_slots_ask(struct condor_slots *slots, const struct condor_settings *settings,
                     struct error *err)
{
    const char *path = condor_setting(settings, "STARTD_ADDRESS_FILE");
    char address[2048];

    if (file_read(path, address, sizeof(address)) < 0)
        return error_errno(err, "cannot read STARTD_ADDRESS_FILE '%s'", path);
    address[strcspn(address, "\n")] = '\0';

    const char *args[] = {"condor_status", "-direct", address, "-json",
                          "-attributes",   wanted,    NULL};
    char *json = condor_run(settings, args, err);
    int result = json ? condor_slots_parse(slots, json, err) : -1;
    free(json);
    return result;
}

const struct condor_slot *condor_slots_find(const struct condor_slots *slots, const char *name)
{
    ARRAY_FOREACH(slot, &slots->all)
        if (slot->job_start && (*name ? text_equal(slot->job.slot, name) : slots->all.count == 1))
            return slot;
    return NULL;
}

/* The index in an id from discovery with -by-index, or -1. */
static int64_t index_in(const char *id)
{
    const char *digits = id + strcspn(id, "0123456789");
    int64_t index;

    return !strchr(id, '-') && integer_parse(digits, 0, INT32_MAX, &index, NULL) == 0 ? index : -1;
}

bool condor_id_means(const char *id, const char *uuid, int64_t index)
{
    if (index_in(id) >= 0)
        return index_in(id) == index;
    return strlen(id) > strlen("GPU-") && strncasecmp(id, uuid, strlen(id)) == 0;
}

void condor_ids_to_gpus(const char *ids, char gpus[JOB_GPU_LIST_SIZE])
{
    char copy[JOB_GPU_LIST_SIZE], *rest;

    *gpus = '\0';
    TEXT_COPY(copy, ids);
    for (char *id = strtok_r(copy, ", ", &rest); id; id = strtok_r(NULL, ", ", &rest))
        text_append(gpus, JOB_GPU_LIST_SIZE, "%s%s", *gpus ? "," : "",
                    index_in(id) >= 0 ? id + strcspn(id, "0123456789") : id);
}
