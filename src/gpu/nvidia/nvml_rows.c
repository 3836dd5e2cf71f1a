#include "gpu/nvidia/nvml_rows.h"

/* It is cleared before use, which makes its pages resident, so all of it is offered only when the
 * driver asks for more than NV_MOST_SAMPLES rows. */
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
        n = room = room ? GPU_MAX_ITEMS : NV_MOST_SAMPLES;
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

/* Only the newer call has the JPEG and optical flow engines. */
int nvml_rows_read_video(const struct nvml *nvml, void *device, int64_t after,
                         struct nvml_video_row rows[NV_MOST_SAMPLES], size_t *count)
{
    bool newer = nvml->infos;
    unsigned n = NV_MOST_SAMPLES;
    int code = ask(nvml, device, newer, after, &n);

    if (newer && nvml_library_is_refusal(code)) {
        n = NV_MOST_SAMPLES;
        code = ask(nvml, device, newer = false, after, &n);
    }
    *count = 0;
    for (unsigned i = 0; code == NV_SUCCESS && i < n && i < NV_MOST_SAMPLES; i++) {
        const struct nvml_process_row *old = &buffer.rows[i];
        struct nvml_process_info row = newer ? buffer.infos[i]
                                             : (struct nvml_process_info){.stamp = old->stamp,
                                                                          .pid = old->pid,
                                                                          .encoder = old->encoder,
                                                                          .decoder = old->decoder};
        int64_t most = max64(max64(row.encoder, row.decoder), max64(row.jpeg, row.flow));

        if (most > GPU_FULLEST_ROW || row.stamp >= (uint64_t)FOREVER) {
            *count = 0;
            return NV_ERROR_UNKNOWN;
        }
        if (most > 0 && row.pid != 0)
            rows[(*count)++] = (struct nvml_video_row){
                row.pid, (int64_t)row.stamp, {row.encoder, row.decoder, row.jpeg, row.flow}};
    }
    return code == NV_ERROR_NOT_FOUND ? NV_SUCCESS : code;
}
