#include "gpu/nvidia/nvml_rows.h"

/* The ring holds 72 to 120 samples, and so at most that many rows. A buffer is cleared before use,
 * which makes its pages resident, so the large one is kept for when the driver asks for it. */
#define USUAL_ITEMS 256

static union {
    struct nvml_process_row rows[GPU_MAX_ITEMS];
    struct nvml_process_info infos[GPU_MAX_ITEMS];
} buffer;

static int ask(const struct nvml *nvml, void *device, bool newer, int64_t after, unsigned *count)
{
    struct nvml_process_infos infos = {NV_PROCESS_INFOS_VERSION, *count, (uint64_t)after,
                                       buffer.infos};

    memset(&buffer, 0, *count * sizeof(*buffer.infos));
    if (!newer)
        return NVML(nvml->rows, device, buffer.rows, count, (unsigned long long)after);

    int code = NVML(nvml->infos, device, &infos);
    *count = infos.count;
    return code;
}

static int read_by(const struct nvml *nvml, void *device, bool newer, int64_t after,
                   struct gpu_row *rows, size_t *count)
{
    int code = NV_ERROR_INSUFFICIENT_SIZE;
    unsigned n = 0, room = 0;

    while (code == NV_ERROR_INSUFFICIENT_SIZE && room < GPU_MAX_ITEMS) {
        n = room = room ? GPU_MAX_ITEMS : USUAL_ITEMS;
        code = ask(nvml, device, newer, after, &n);
    }
    *count = 0;
    for (unsigned i = 0; code == NV_SUCCESS && i < n && i < room; i++) {
        const struct nvml_process_info *info = &buffer.infos[i];
        const struct nvml_process_row *row = &buffer.rows[i];

        rows[*count] = newer ? (struct gpu_row){info->pid, (int64_t)info->stamp, info->sm}
                             : (struct gpu_row){row->pid, (int64_t)row->stamp, row->sm};
        *count += rows[*count].pid != 0;
    }
    return code == NV_ERROR_NOT_FOUND ? NV_SUCCESS : code;
}

/* On some cards the older call gives nothing, and the newer one works. */
int nvml_rows_read(const struct nvml *nvml, void *device, int64_t after, struct gpu_row *rows,
                   size_t *count)
{
    int code = read_by(nvml, device, false, after, rows, count);

    if (*count == 0 && !nvml_library_is_loss(code) &&
        read_by(nvml, device, true, after, rows, count) == NV_SUCCESS && *count > 0)
        return NV_SUCCESS;
    return code;
}
