/* A device is called by its UUID or the start of it, by its index, by INDEX:PLACE if it is an
 * instance, or by one of its files: minor:N for /dev/nvidiaN, and cap:N for a MIG capability. */
#include <strings.h>

#include "engine/devices/state.h"
#include "util/text.h"
#include "util/units.h"

/* The driver numbers its capability files so; see /proc/driver/nvidia-caps/mig-minors. */
#define FIRST_CAPABILITY       3
#define CAPABILITIES_PER_GPU   135
#define CAPABILITIES_PER_SLICE 9

/* Whether /dev/nvidia-caps/nvidia-capN gives access to it. A slice has one file, and each of its
 * instances one of those that follow. */
static bool has_capability(const struct gpu *gpu, int64_t number)
{
    int64_t minor = gpu->device->minor;
    int64_t of_slice =
        FIRST_CAPABILITY + minor * CAPABILITIES_PER_GPU + (gpu->slice - 1) * CAPABILITIES_PER_SLICE;

    return gpu->slot != GPU_NO_DEVICE && gpu->slice && minor != UNKNOWN &&
           (number == of_slice || number == of_slice + 1 + gpu->part);
}

static bool is_start_of(const char *uuid, const char *word)
{
    return strlen(word) > strlen("GPU-") && strncasecmp(uuid, word, strlen(word)) == 0;
}

bool device_is_called(const struct device *device, const char *word)
{
    const char *minor = text_after(word, "minor:");
    int64_t number;

    if (integer_parse(minor ? minor : word, 0, INT32_MAX, &number, NULL) == 0)
        return number == (minor ? device->minor : device->index);
    return is_start_of(device->uuid, word) || is_start_of(device->parent, word) ||
           text_equal(device_label(device).text, word);
}

static bool is_called(const struct gpu *gpu, const char *word)
{
    const char *capability = text_after(word, "cap:");
    int64_t number;

    if (!gpu->device->present || gpu->divided)
        return false;
    if (capability && integer_parse(capability, 0, INT32_MAX, &number, NULL) == 0)
        return has_capability(gpu, number);
    return device_is_called(gpu->device, word);
}

static int take_on_trust(struct engine *engine, const char *word, struct device_list *list,
                         struct error *err)
{
    int present = 0;
    int64_t index;

    if (devices_problem(engine) && integer_parse(word, 0, GPU_MAX_DEVICES - 1, &index, NULL) == 0) {
        const struct gpu *gpu = devices_add(engine, (int)index);

        return gpu ? device_list_add(list, gpu->key, err) : error_memory(err);
    }
    ARRAY_FOREACH(device, &engine->ledger->devices)
        present += (int)(*device)->present;
    return error_set(err, "unknown GPU '%.64s': this node has %d, and `gputally status` lists them",
                     word, present);
}

static int add_called(struct engine *engine, const char *word, struct device_list *list,
                      struct error *err)
{
    const struct device *first = NULL;
    bool seated = false;

    /* A device that has dropped out keeps its last minor, which another may have taken. */
    ARRAY_FOREACH(gpu, &engine->gpus)
        seated |= gpu->slot != GPU_NO_DEVICE && is_called(gpu, word);
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!is_called(gpu, word) || (seated && gpu->slot == GPU_NO_DEVICE))
            continue;
        if (first && (!first->parent[0] || !text_equal(first->parent, gpu->device->parent) ||
                      is_start_of(gpu->device->uuid, word)))
            return error_set(err, "'%.64s' matches more than one GPU", word);
        first = gpu->device;
        if (device_list_add(list, gpu->key, err) < 0)
            return -1;
    }
    return first ? 0 : take_on_trust(engine, word, list, err);
}

static int add_nth(struct engine *engine, const char *word, struct device_list *list,
                   struct error *err)
{
    const struct gpu *gpu = NULL;
    int64_t position;

    if (integer_parse(word, 0, INT32_MAX, &position, NULL) < 0)
        return add_called(engine, word, list, err);
    while ((gpu = devices_next(engine, gpu)))
        if (!gpu->divided && position-- == 0)
            return device_list_add(list, gpu->key, err);
    return error_set(err, "this node has too few GPUs and instances for the number %.20s", word);
}

static int add_known(struct engine *engine, const char *word, struct device_list *list,
                     struct error *err)
{
    struct device_list found = {.count = 0};

    ARRAY_FOREACH(gpu, &engine->gpus) {
        const struct device *device = gpu->device;

        if ((gpu->divided && device_is_called(device, word)) || !strcasecmp(device->uuid, word))
            return device_list_add(list, gpu->key, err);
    }
    ARRAY_FOREACH(device, &engine->ledger->devices)
        if ((*device)->present && device_is_called(*device, word))
            return add_called(engine, word, &found, err) < 0
                       ? -1
                       : device_list_add(list, found.keys[0], err);
    return error_set(err, "unknown GPU '%.64s'; `gputally status` lists them", word);
}

static int parse(struct engine *engine, const char *text, __typeof__(add_called) *add,
                 struct device_list *list, struct error *err)
{
    char copy[JOB_GPU_LIST_SIZE], *rest = NULL;

    list->count = 0;
    if (!TEXT_COPY(copy, text))
        return error_set(err, "the list of GPUs is longer than %d bytes", JOB_GPU_LIST_SIZE - 1);
    for (char *word = strtok_r(copy, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (add(engine, word, list, err) < 0)
            return -1;
    return 0;
}

int devices_parse(struct engine *engine, const char *text, struct device_list *list,
                  struct error *err)
{
    return parse(engine, text, add_called, list, err);
}

int devices_parse_positions(struct engine *engine, const char *text, struct device_list *list,
                            struct error *err)
{
    return parse(engine, text, add_nth, list, err);
}

int devices_parse_known(struct engine *engine, const char *text, struct device_list *list,
                        struct error *err)
{
    return parse(engine, text, add_known, list, err);
}

bool device_list_has(const struct device_list *list, int64_t key)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->keys[i] == key)
            return true;
    return false;
}

int device_list_add(struct device_list *list, int64_t key, struct error *err)
{
    if (device_list_has(list, key))
        return 0;
    if (list->count == GPU_MAX_DEVICES)
        return error_set(err, "more GPUs than the limit of %d", GPU_MAX_DEVICES);
    list->keys[list->count++] = key;
    return 0;
}

bool instances_look_for(struct engine *engine, const char *list)
{
    struct device_list found;

    if ((!strcasestr(list, "MIG-") && !strchr(list, ':')) || devices_problem(engine) ||
        devices_parse(engine, list, &found, NULL) == 0)
        return false;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (gpu->device->parent[0])
            continue;
        gpu->unsupported &= ~CALL(GPU_INSTANCES);
        gpu->pending |= CALL(GPU_INSTANCES);
    }
    engine->due.batch = true;
    return true;
}
