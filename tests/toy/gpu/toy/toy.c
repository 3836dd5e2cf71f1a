/* A vendor for tests. It has one GPU, whose load in percent is in the file that TOY_LOAD names. */
#include "gpu/gauge.h"
#include "gpu/vendor.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define UUID "TOY-0001"

static struct gauge gauge;

static int read_load(void *path, int64_t *percent)
{
    char text[16];

    if (file_read(path, text, sizeof(text)) < 0)
        return errno;
    *percent = integer_or(text, 0, 100, UNKNOWN);
    return 0;
}

static struct gpu_driver open_driver(void)
{
    if (!getenv("TOY_LOAD"))
        return (struct gpu_driver){.fault = FAULT_NO_LIBRARY, .problem = "TOY_LOAD is not set"};
    gauge_init(&gauge, read_load, getenv("TOY_LOAD"));
    return (struct gpu_driver){.devices = 1, .version = "1"};
}

static enum gpu_result call(const struct gpu_request *request, union gpu_answer *answer,
                            size_t *size)
{
    size_t count;

    *size = 0;
    switch (request->call) {
    case GPU_OPEN:
        answer->driver = open_driver();
        *size = sizeof(answer->driver);
        return GPU_OK;
    case GPU_ATTACH:
        answer->identity = (struct gpu_identity){UUID, "Plaything", "", UNKNOWN, UNKNOWN, 0};
        *size = sizeof(answer->identity);
        return GPU_OK;
    case GPU_MEMORY:
        answer->memory = (struct gpu_memory){.total = 1 << 30};
        *size = sizeof(answer->memory);
        return GPU_OK;
    case GPU_SAMPLES:
        if (gauge_drain(&gauge, answer->samples, &count) == 0) {
            *size = count * sizeof(*answer->samples);
            return GPU_OK;
        }
        TEXT_COPY(answer->why, "its file cannot be read");
        *size = sizeof(answer->why);
        return GPU_FAILED;
    case GPU_COMPUTE:
        return GPU_OK;
    default:
        return GPU_UNSUPPORTED;
    }
}

static bool has_uuid(const char *uuid)
{
    return text_equal(uuid, UUID);
}

static void steer(const struct gpu_choice *choice, gpu_variable_setter *set, void *arg)
{
    set("TOY_VISIBLE_DEVICES", choice->count ? choice->at[0].uuid : "", arg);
}

const struct gpu_vendor toy_vendor = {
    "toy", "Toy", "toy", 0xffff, {"TOY-"}, .call = call, .has_uuid = has_uuid, .steer = steer};
