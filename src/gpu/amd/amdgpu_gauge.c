#include "gpu/amd/amdgpu_gauge.h"

int64_t amdgpu_gauge_read(const struct amdgpu_device *device)
{
    if (amdgpu_sysfs_asleep(device))
        return 0;

    int64_t percent = amdgpu_sysfs_number(device, GAUGE_FILE);
    int why = percent == UNKNOWN ? errno : EBADMSG;

    if (percent == UNKNOWN && (why == ENOENT || why == EOPNOTSUPP))
        percent = amdgpu_sysfs_metrics(device).percent;
    errno = why;
    return percent <= 100 ? percent : UNKNOWN;
}

/* Nonsense is a gap in a gauge that works. */
static int read_dial(void *source, int64_t *percent)
{
    struct amdgpu_gauge *gauge = source;

    if ((*percent = amdgpu_sysfs_read_dial(&gauge->dial)) == UNKNOWN)
        *percent = amdgpu_gauge_read(gauge->device);
    return *percent == UNKNOWN && errno != EBADMSG && errno != EBUSY ? errno : 0;
}

void amdgpu_gauge_init(struct amdgpu_gauge *gauge, const struct amdgpu_device *device)
{
    *gauge = (struct amdgpu_gauge){.device = device, .dial = {-1, -1}};
    gauge_init(&gauge->polled, read_dial, gauge);
}

int amdgpu_gauge_drain(struct amdgpu_gauge *gauge, struct ring_sample samples[GAUGE_SAMPLES],
                       size_t *count)
{
    /* A device that has been bound again has new files. */
    pthread_mutex_lock(&gauge->polled.lock);
    amdgpu_sysfs_reopen_dial(gauge->device, &gauge->dial);
    pthread_mutex_unlock(&gauge->polled.lock);
    return gauge_drain(&gauge->polled, samples, count);
}
