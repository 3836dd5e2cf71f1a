/* The driver lists the PIDs of the living and of the last 128 to exit. A record takes a call of its
 * own, so that of a process that has exited is read only once. */
#include "gpu/nvidia/nvml_accounting.h"

#define MOST_PIDS  4096 /* the driver keeps 4,000 */
#define LONGEST_MS ((uint64_t)1 << 40)

static int by_value(const void *a, const void *b)
{
    unsigned x = *(const unsigned *)a, y = *(const unsigned *)b;

    return (x > y) - (x < y);
}

static bool is_sound(unsigned pid, const struct nvml_accounting *record)
{
    return pid != 0 && pid <= INT32_MAX && record->start > 0 && record->start < FOREVER / 2 &&
           record->milliseconds < LONGEST_MS;
}

static struct gpu_account account_of(unsigned pid, const struct nvml_accounting *record)
{
    usec_t start = (usec_t)record->start;

    return (struct gpu_account){
        .pid = pid,
        .peak_bytes =
            record->peak_bytes < (uint64_t)1 << 50 ? (int64_t)record->peak_bytes : UNKNOWN,
        .start = start,
        .end = record->running ? FOREVER : start + (usec_t)record->milliseconds * MSEC,
    };
}

int nvml_accounting_read(const struct nvml *nvml, void *device, struct nvml_accounts *known,
                         struct gpu_account *accounts, size_t *count)
{
    static unsigned pids[MOST_PIDS];
    unsigned listed = MOST_PIDS;
    int code = NVML(nvml->accounted_pids, device, &listed, pids);
    size_t closed = 0, old = 0, calls = 0;

    *count = 0;
    if (code != NV_SUCCESS)
        return code;
    listed = (unsigned)min64(listed, MOST_PIDS);
    qsort(pids, listed, sizeof(*pids), by_value);
    /* The closed ones gather at the front. A PID that was used twice is in the list twice. */
    for (unsigned i = 0; i < listed; i++) {
        struct nvml_accounting record = {0};
        unsigned pid = pids[i];

        while (old < known->closed.count && known->closed.at[old] < pid)
            old++;
        if (old < known->closed.count && known->closed.at[old] == pid) {
            pids[closed++] = known->closed.at[old++];
        } else if (calls++ < GPU_MAX_ACCOUNTS &&
                   NVML(nvml->account, device, pid, &record) == NV_SUCCESS) {
            if (is_sound(pid, &record))
                accounts[(*count)++] = account_of(pid, &record);
            if (!record.running)
                pids[closed++] = pid;
        }
    }
    known->closed.count = 0;
    if (closed > 0 && array_reserve(&known->closed, closed) == 0) {
        memcpy(known->closed.at, pids, closed * sizeof(*pids));
        known->closed.count = closed;
    }
    return NV_SUCCESS;
}
