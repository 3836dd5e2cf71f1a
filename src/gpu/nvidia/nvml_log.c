/* What `nvidia-smi --query-gpu` calls its columns, in a query and in the header that it prints. */
#include "gpu/log.h"

#define MIB (1024.0 * 1024)

static const struct log_column columns[] = {
    {"timestamp", LOG_TIME, 0},
    {"index", LOG_GPU, 0},
    {"uuid", LOG_GPU, 0},
    {"gpu_uuid", LOG_GPU, 0},
    {"pci.bus_id", LOG_GPU, 0},
    {"gpu_bus_id", LOG_GPU, 0},
    {"name", LOG_MODEL, 0},
    {"gpu_name", LOG_MODEL, 0},
    {"utilization.gpu", LOG_USE, 0.01},
    {"utilization.encoder", LOG_ENCODER, 0.01},
    {"utilization.decoder", LOG_DECODER, 0.01},
    {"memory.used", LOG_MEMORY, MIB},
    {"memory.total", LOG_CAPACITY, MIB},
    {"power.draw", LOG_POWER, 1},
    {"power.draw.average", LOG_POWER, 1},
    {"power.draw.instant", LOG_POWER, 1},
    {"enforced.power.limit", LOG_LIMIT, 1},
    {"power.limit", LOG_LIMIT, 1},
    {"power.default_limit", LOG_LIMIT, 1},
    {0},
};

const struct log_form nvidia_log = {
    "nvidia-smi --query-gpu=timestamp,index,name,utilization.gpu,memory.used,memory.total,"
    "power.draw,power.limit --format=csv -l 5",
    columns};
