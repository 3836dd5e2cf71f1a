#include "sched/condor/monitor.h"

#include <ctype.h>

#include "sched/condor/classad.h"
#include "util/field.h"
#include "util/text.h"

#define SHORT_ID_LENGTH 12 /* of "GPU-a0000000" */
#define MIB             (1 << 20)
#define UNFIT           "failed unhealthy withdrawn"

static double number_in(const json_t *object, const char *name, double otherwise)
{
    const json_t *value = json_object_get(object, name);
    double number = json_number_value(value);

    /* Within what an integer can take. */
    return json_is_number(value) && number > -1e18 && number < 1e18 ? number : otherwise;
}

static struct machine_device *find_or_add(struct machine *machine, const char *uuid)
{
    struct machine_device *device = machine->devices;

    for (; device < machine->devices + machine->count; device++)
        if (text_equal(device->uuid, uuid))
            return device;
    if (machine->count == MACHINE_MOST_DEVICES)
        return NULL;
    machine->count++;
    *device = (struct machine_device){.peak = UNKNOWN};
    TEXT_COPY(device->uuid, uuid);
    return device;
}

static void take_device(struct machine *machine, const json_t *gpu)
{
    const char *uuid = field_text(gpu, "uuid"), *health = field_text(gpu, "health");
    struct machine_device *device = *uuid ? find_or_add(machine, uuid) : NULL;
    int index = (int)(int64_t)number_in(gpu, "index", -1);

    if (!text_equal(health, "good") && !*machine->problem.text)
        error_set(&machine->problem, "GPU %d%s%.*s %s: %s", index, *uuid ? " " : "",
                  SHORT_ID_LENGTH, uuid,
                  text_equal(health, "failed")             ? "has failed"
                  : text_in_list("stale detached", health) ? "is silent"
                                                           : "is unfit",
                  field_text(gpu, "problem"));
    if (!device)
        return;
    device->index = index;
    device->busy += number_in(gpu, "busy_seconds", 0);
    device->covered += number_in(gpu, "covered_seconds", 0);
    device->peak = max64(device->peak, (int64_t)number_in(gpu, "peak_memory_bytes", UNKNOWN));
    device->recent = number_in(gpu, "recent_utilization", -1);
    TEXT_COPY(device->health, health);
}

void machine_take(struct machine *machine, const json_t *answer, const char *silence)
{
    const json_t *gpus = json_object_get(answer, "gpus");

    machine->answered = answer;
    machine->driverless = *field_text(answer, "driver_problem");
    TEXT_COPY(machine->problem.text, answer ? field_text(answer, "driver_problem") : silence);
    for (size_t i = 0; i < machine->count; i++) {
        machine->devices[i].recent = -1;
        TEXT_COPY(machine->devices[i].health, "unknown");
    }
    for (size_t i = 0; i < json_array_size(gpus); i++)
        take_device(machine, json_array_get(gpus, i));
    if (!*machine->problem.text)
        TEXT_COPY(machine->problem.text, field_text(answer, "ledger_problem"));
}

static void print_number(FILE *out, const char *stem, const char *name, double value, int decimals)
{
    if (value < 0)
        fprintf(out, "%s%s = undefined\n", stem, name);
    else
        fprintf(out, "%s%s = %.*f\n", stem, name, decimals, value);
}

/* The id in a list of HTCondor's that means the device, in `id`. */
static bool find_id(const char *ids, const struct machine_device *device, char id[UUID_SIZE])
{
    while (*(ids += strspn(ids, ", "))) {
        size_t length = strcspn(ids, ", ");

        snprintf(id, UUID_SIZE, "%.*s", (int)length, ids);
        if (condor_id_means(id, device->uuid, device->index))
            return true;
        ids += length;
    }
    return false;
}

static void print_device(const struct machine_device *device, FILE *out)
{
    char stem[SHORT_ID_LENGTH + 2] = "", quoted[16];

    /* Whatever the driver calls a device, this is one attribute's name. */
    snprintf(stem, sizeof(stem), "%s%.*s", isalpha((unsigned char)*device->uuid) ? "" : "_",
             SHORT_ID_LENGTH, device->uuid);
    for (char *at = stem; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    print_number(out, stem, "RecentUsage", device->recent, 4);
    fprintf(out, "%sHealth = %s\n", stem, classad_quote(quoted, sizeof(quoted), device->health));
}

/* Those that START keeps jobs off. With no daemon or no driver, jobs must still run. */
static void print_barred(const struct machine *machine, const struct condor_slots *slots, FILE *out)
{
    const char *unfit = machine->driverless ? "withdrawn" : UNFIT;
    char barred[JOB_GPU_LIST_SIZE] = "", quoted[JOB_GPU_LIST_SIZE + 2], id[UUID_SIZE];

    for (size_t i = 0; i < machine->count; i++) {
        ARRAY_FOREACH(slot, &slots->all) {
            if (text_in_list(unfit, machine->devices[i].health) &&
                find_id(slot->gpus, &machine->devices[i], id) && !text_in_list(barred, id))
                text_append(barred, sizeof(barred), "%s%s", *barred ? "," : "", id);
        }
    }
    fprintf(out, "GPUTallyBarredGPUs = %s\n", classad_quote(quoted, sizeof(quoted), barred));
}

void machine_print_health(const struct machine *machine, const struct condor_slots *slots,
                          bool urgent, FILE *out)
{
    char failed[JOB_GPU_LIST_SIZE] = "", quoted[JOB_GPU_LIST_SIZE + 2], id[UUID_SIZE];

    for (size_t i = 0; i < machine->count; i++) {
        const struct machine_device *device = &machine->devices[i];

        print_device(device, out);
        if (!text_in_list(UNFIT, device->health))
            continue;
        if (!find_id(slots->detected, device, id))
            snprintf(id, sizeof(id), "%.*s", SHORT_ID_LENGTH, device->uuid);
        text_append(failed, sizeof(failed), "%s%s", *failed ? "," : "", id);
    }
    fprintf(out, "GPUTallyOK = %s\n", *machine->problem.text ? "false" : "true");
    fprintf(out, "GPUTallyProblem = %s\n",
            classad_quote(quoted, sizeof(quoted), machine->problem.text));
    fprintf(out, "GPUTallyFailedGPUs = %s\n",
            machine->answered ? classad_quote(quoted, sizeof(quoted), failed) : "undefined");
    print_barred(machine, slots, out);
    fprintf(out, "GPUTallyUpdated = %lld\n", (long long)(clock_wall() / SECOND));
    fprintf(out, "- GPUTally%s\n", urgent ? " update:true" : "");
}

/* A sum is unknown if any of its terms is. */
static double add(double sum, double term)
{
    return sum < 0 || term < 0 ? -1 : sum + term;
}

static void print_set(const struct machine *machine, const char *ids, FILE *out)
{
    char quoted[JOB_GPU_LIST_SIZE + 2], id[UUID_SIZE];
    double average = 0, recent = 0;
    int64_t peak = UNKNOWN;
    bool any = false;

    for (size_t i = 0; i < machine->count; i++) {
        const struct machine_device *device = &machine->devices[i];

        if (!find_id(ids, device, id))
            continue;
        any = true;
        average = add(average, device->covered > 0 ? device->busy / device->covered : -1);
        recent = add(recent, device->recent);
        peak = max64(peak, device->peak);
    }

    int64_t mib = peak == UNKNOWN ? UNKNOWN : (peak + MIB - 1) / MIB;
    fprintf(out, "SlotMergeConstraint = TARGET.AssignedGPUs =?= %s\n",
            classad_quote(quoted, sizeof(quoted), ids));
    print_number(out, "DeviceGPUs", "AverageUsage", any ? average : -1, 4);
    print_number(out, "DeviceGPUs", "RecentUsage", any ? recent : -1, 4);
    print_number(out, "DeviceGPUs", "MemoryPeakUsage", (double)mib, 0);
}

static bool has_new_list(const struct condor_slots *slots, const struct condor_slot *slot)
{
    for (const struct condor_slot *earlier = slots->all.at; earlier < slot; earlier++)
        if (text_equal(earlier->gpus, slot->gpus))
            return false;
    return *slot->gpus;
}

void machine_print_sets(struct machine *machine, const struct condor_slots *slots, FILE *out)
{
    size_t count = 0;

    ARRAY_FOREACH(slot, &slots->all) {
        if (!has_new_list(slots, slot))
            continue;
        print_set(machine, slot->gpus, out);
        fprintf(out, "- GPUTallySet%zu\n", count++);
    }
    /* The startd keeps each tag's last block for ever. */
    for (size_t i = count; i < machine->sets; i++)
        fprintf(out, "SlotMergeConstraint = false\n- GPUTallySet%zu\n", i);
    machine->sets = count;
}
