/* What the pool's GPU machines have free, and how much more each submitter may be given. */
#include "sched/condor/pending.h"

#include <stdio.h>

#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_FIELDS 10
/* Of a machine with static slots, whose sizes the match has checked. */
#define PLENTY (RESOURCE_MOST / 2)

/* Takes the next line that has that many fields from *rest. False after the last. */
static bool next_row(char **rest, char *field[MOST_FIELDS], size_t count)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        size_t found = 0;

        while (line && found < count)
            field[found++] = strsep(&line, "\t");
        if (found == count && !line)
            return true;
    }
    return false;
}

static struct resources read_resources(char *const field[], int count)
{
    struct resources read = {0};

    for (int r = 0; r < count; r++)
        read.of[r] = (int)integer_or(field[r], 0, RESOURCE_MOST, 0);
    return read;
}

enum {
    NAME,
    TYPE,
    STATE,
    HAS,
    HAS_IN_ALL = HAS + RESOURCES,
    SLOT_FIELDS = HAS_IN_ALL + RESOURCE_DISK,
};

/* Only one partitionable slot, or static slots alone, make a machine that can be judged as one. */
static void take_slot(struct supply *supply, char *const field[])
{
    struct resources has = read_resources(field + HAS, RESOURCES);
    bool is_static = supply->total.of[RESOURCE_CPUS] == PLENTY;
    int disk = (int)min64(supply->total.of[RESOURCE_DISK] + has.of[RESOURCE_DISK], RESOURCE_MOST);

    if (text_equal(field[TYPE], "Dynamic")) {
        supply->total.of[RESOURCE_DISK] = disk;
    } else if (text_equal(field[TYPE], "Partitionable")) {
        supply->unsure |= supply->total.of[RESOURCE_CPUS] || !text_equal(field[STATE], "Unclaimed");
        supply->free = has;
        supply->total = read_resources(field + HAS_IN_ALL, RESOURCE_DISK);
        supply->total.of[RESOURCE_DISK] = disk;
    } else {
        supply->unsure |= (supply->total.of[RESOURCE_CPUS] && !is_static) ||
                          !text_in_list("Claimed Unclaimed Matched", field[STATE]);
        supply->total = supply->free = (struct resources){{UNKNOWN, PLENTY, PLENTY, PLENTY}};
    }
}

int condor_supply_read(const struct condor_settings *settings, struct listing *listing,
                       json_t *jobs_by_slot, struct error *err)
{
    static const char *const args[] = {"condor_status",
                                       "-constraint",
                                       "TotalSlotGPUs > 0 || GPUs > 0",
                                       "-af:t",
                                       "Name",
                                       "SlotType",
                                       "State",
                                       "int(GPUs)",
                                       "int(Cpus)",
                                       "int(Memory)",
                                       "min({int(Disk / 1024), 100000000})",
                                       "int(TotalSlotGPUs)",
                                       "int(TotalSlotCpus)",
                                       "int(TotalSlotMemory)",
                                       NULL};
    char *text = condor_run_long(settings, args, err), *rest = text, *field[MOST_FIELDS];
    json_t *numbers = json_object();
    int result = !text ? -1 : numbers ? 0 : error_memory(err);

    while (result == 0 && next_row(&rest, field, SLOT_FIELDS)) {
        const char *host = strrchr(field[NAME], '@') ? strrchr(field[NAME], '@') + 1 : field[NAME];
        const json_t *job = json_object_get(jobs_by_slot, field[NAME]);
        int number = json_number_for(numbers, host, (int)listing->nodes.count);

        if (number < 0)
            result = error_memory(err);
        else if (number == (int)listing->nodes.count)
            result = listing_add_node(listing, &(struct listed_node){.name = host}, err);
        if (result < 0)
            break;
        take_slot(&listing->nodes.at[number].supply, field);
        if (job && text_equal(field[TYPE], "Dynamic")) {
            struct demand *demand = &listing->jobs.at[json_integer_value(job)].demand;

            demand->all = read_resources(field + HAS, RESOURCES);
            demand->all.of[RESOURCE_GPUS] = 0;
            demand->least = demand->all;
        }
    }
    json_decref(numbers);
    free(text);
    return result;
}

/* A submitter is charged a slot's weight, which is usually its CPUs, and at some sites its GPUs. */
static void apply_room(const json_t *room, struct listed_job *job)
{
    job->demand.rationed |= room != NULL;
    job->demand.unsure |=
        room && json_integer_value(room) < max64(job->demand.all.of[RESOURCE_CPUS], job->gpus);
}

/* A job's account is "group.subgroup.user", or empty. */
static void apply_rooms(const json_t *rooms, struct listed_job *job)
{
    char name[JOB_TEXT_SIZE], *dot;

    TEXT_COPY(name, *job->account ? job->account : job->user);
    name[strcspn(name, "@")] = '\0';
    apply_room(json_object_get(rooms, name), job);
    while (*job->account && (dot = strrchr(name, '.'))) {
        *dot = '\0';
        apply_room(json_object_get(rooms, name), job);
    }
}

/* The negotiator names a ceiling or a quota only once there is a slot to give. */
int condor_quotas_apply(const struct condor_settings *settings, struct listing *listing,
                        struct error *err)
{
    static const char *const args[] = {
        "condor_status",
        "-any",
        "-constraint",
        "MyType == \"Accounting\" && (IsAccountingGroup ? SurplusPolicy == \"no\" : Ceiling > 0)",
        "-af:t",
        "Name",
        "int((IsAccountingGroup ? SubtreeQuota : Ceiling) - (WeightedResourcesUsed ?: 0))",
        NULL};
    char *text = condor_run_long(settings, args, err), *rest = text, *field[MOST_FIELDS];
    json_t *rooms = json_object();
    int result = !text ? -1 : rooms ? 0 : error_memory(err);

    while (result == 0 && next_row(&rest, field, 2))
        if (json_object_set_new_nocheck(rooms, strsep(&field[0], "@"),
                                        json_integer(integer_or(field[1], 0, INT32_MAX, 0))) < 0)
            result = error_memory(err);
    ARRAY_FOREACH(job, &listing->jobs)
        if (result == 0 && job->state == LISTED_WAITING)
            apply_rooms(rooms, job);
    json_decref(rooms);
    free(text);
    return result;
}
