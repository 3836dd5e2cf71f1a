#include "api/counters.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "util/field.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define MOST_PER_NODE 256 /* past it, the GPU that was heard of longest ago is forgotten */
#define MOST_RECORDS  200000
#define LARGEST       ((int64_t)1 << 56) /* of a total or a counter; so no sum overflows */
#define KEEP_TIME     (90 * DAY)         /* for a GPU that is no longer heard of */
/* Corrections never take measured time away. If this much has gone, the ledger is an old copy. */
#define SETBACK (10 * MINUTE)

struct record {
    uint64_t node, uuid, ledger; /* hashes */
    usec_t heard;                /* wall clock */
    int64_t base[COUNTERS];      /* a counter is the highest so far of its total less this */
    int64_t shown[COUNTERS];
    int64_t covered, metered; /* whether it ever was */
};

/* The file is this and then the records, as they lie in memory: it never leaves the machine. */
struct header {
    char magic[24];
    char boot_id[BOOT_ID_SIZE];
};

struct counters {
    char path[PATH_MAX];
    struct header header;
    ARRAY(struct record) records; /* by node and then uuid */
    bool changed, failing;
};

static uint64_t hash(const char *text)
{
    return text_hash(text, strlen(text));
}

/* Of the first record that does not come before these. */
static size_t place_of(const struct counters *counters, uint64_t node, uint64_t uuid)
{
    size_t low = 0, high = counters->records.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct record *record = &counters->records.at[middle];

        if (record->node < node || (record->node == node && record->uuid < uuid))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct record *find(const struct counters *counters, uint64_t node, uint64_t uuid)
{
    size_t at = place_of(counters, node, uuid);
    struct record *record = at < counters->records.count ? &counters->records.at[at] : NULL;

    return record && record->node == node && record->uuid == uuid ? record : NULL;
}

static struct record *add(struct counters *counters, uint64_t node, uint64_t uuid)
{
    size_t first = place_of(counters, node, 0), oldest = first, end = first;

    for (; end < counters->records.count && counters->records.at[end].node == node; end++)
        if (counters->records.at[end].heard < counters->records.at[oldest].heard)
            oldest = end;
    if (end - first >= MOST_PER_NODE)
        array_remove(&counters->records, oldest, 1);

    size_t at = place_of(counters, node, uuid), after = counters->records.count - at;
    if (counters->records.count >= MOST_RECORDS || !array_push(&counters->records))
        return NULL;

    struct record *record = &counters->records.at[at];
    memmove(record + 1, record, after * sizeof(*record));
    *record = (struct record){.node = node, .uuid = uuid};
    return record;
}

static bool read_totals(json_t *list, int64_t totals[COUNTERS])
{
    for (size_t i = 0; i < COUNTERS; i++) {
        json_t *total = json_array_get(list, i);

        totals[i] = json_integer_value(total);
        if (!json_is_integer(total) || totals[i] < 0 || totals[i] > LARGEST)
            return false;
    }
    return true;
}

static void advance(struct record *record, uint64_t ledger, const int64_t totals[COUNTERS])
{
    bool wiped = record->ledger != ledger;
    bool set_back = record->shown[COUNTER_COVERED] + record->base[COUNTER_COVERED] >
                    totals[COUNTER_COVERED] + SETBACK;

    for (int i = 0; i < COUNTERS; i++) {
        if (wiped || set_back)
            record->base[i] = (wiped ? 0 : totals[i]) - record->shown[i];
        record->shown[i] = min64(max64(record->shown[i], totals[i] - record->base[i]), LARGEST);
    }
    record->ledger = ledger;
    record->covered |= totals[COUNTER_COVERED] > 0;
    record->metered |= totals[COUNTER_METERED] > 0;
}

static void take(struct counters *counters, const char *node, const char *ledger, const char *uuid,
                 const int64_t totals[COUNTERS], bool from_birth)
{
    struct record *record = find(counters, hash(node), hash(uuid)), before = {0};

    if (record) {
        before = *record;
    } else if ((record = add(counters, hash(node), hash(uuid)))) {
        record->ledger = hash(ledger);
        for (int i = 0; !from_birth && i < COUNTERS; i++)
            record->base[i] = totals[i];
    } else {
        return;
    }
    advance(record, hash(ledger), totals);
    counters->changed |= memcmp(&before, record, sizeof(before)) != 0;
    record->heard = clock_wall();
}

void counters_take_json(struct counters *counters, const char *node, json_t *totals)
{
    const char *ledger = field_text_or_null(totals, "ledger"), *uuid;
    int64_t values[COUNTERS];
    int taken = 0;
    json_t *list;

    json_object_foreach(json_object_get(totals, "gpus"), uuid, list)
        if (ledger && read_totals(list, values) && ++taken <= MOST_PER_NODE)
            take(counters, node, ledger, uuid, values, false);
}

/* Instances come and go for years, so the newest devices come first and the rest may be cut. */
struct walk {
    const struct ledger *ledger;
    size_t left, absent;
    const char *uuid;
    int64_t totals[COUNTERS];
};

static bool next_device(struct walk *walk)
{
    while (walk->left > 0) {
        const struct device *device = walk->ledger->devices.at[--walk->left];
        const struct device_time *total = &device->total;

        if (!device->uuid[0] || (!device->present && ++walk->absent > 16))
            continue;
        *walk =
            (struct walk){walk->ledger,
                          walk->left,
                          walk->absent,
                          device->uuid,
                          {total->covered, total->gap, total->held, total->busy, total->job_busy,
                           total->outsider_busy, total->metered, total->energy}};
        return true;
    }
    return false;
}

void counters_take_ledger(struct counters *counters, const char *node, const struct ledger *ledger,
                          const char *ledger_id, bool from_birth)
{
    for (struct walk walk = {ledger, .left = ledger->devices.count}; next_device(&walk);)
        take(counters, node, ledger_id, walk.uuid, walk.totals, from_birth);
}

bool counters_read(const struct counters *counters, const char *node, const char *uuid,
                   int64_t values[COUNTERS])
{
    const struct record *record = find(counters, hash(node), hash(uuid));

    if (!record)
        return false;
    memcpy(values, record->shown, sizeof(record->shown));
    if (!record->covered)
        values[COUNTER_BUSY] = values[COUNTER_JOB_BUSY] = values[COUNTER_OUTSIDER_BUSY] = UNKNOWN;
    if (!record->metered)
        values[COUNTER_ENERGY] = UNKNOWN;
    return true;
}

json_t *counters_totals_json(const struct ledger *ledger, const char *ledger_id)
{
    struct object gpus = object_new();

    for (struct walk walk = {ledger, .left = ledger->devices.count}; next_device(&walk);) {
        json_t *list = json_array();

        for (int n = 0; n < COUNTERS; n++)
            array_add(&list, json_integer(walk.totals[n]));
        object_set(&gpus, walk.uuid, list);
    }
    return json_pack("{s:s, s:o}", "ledger", ledger_id, "gpus", object_done(&gpus));
}

/* It does not wait for the disk: a crash of the machine is told by the boot id. */
void counters_save(struct counters *counters)
{
    char fresh[PATH_MAX + 4];

    if (!counters->changed || !counters->path[0])
        return;
    snprintf(fresh, sizeof(fresh), "%s.new", counters->path);

    int fd = open(fresh, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool whole = fd >= 0 && file_write_all(fd, &counters->header, sizeof(counters->header)) == 0 &&
                 file_write_all(fd, counters->records.at,
                                counters->records.count * sizeof(struct record)) == 0;
    if (fd >= 0 && close(fd) < 0)
        whole = false;
    /* An old file is worse than none. And ext4 would write a file out at once if it replaced one.
     */
    int saved = errno;
    unlink(counters->path);
    if (!whole || rename(fresh, counters->path) < 0) {
        if (!counters->failing)
            log_warning("cannot write %s: %s; the metrics' counters will begin again at a restart",
                        counters->path, strerror(whole ? errno : saved));
        unlink(fresh);
        whole = false;
    }
    counters->failing = !whole;
    counters->changed = false;
}

static bool is_sound(const struct record *record, const struct record *previous)
{
    for (int i = 0; i < COUNTERS; i++)
        if (record->shown[i] < 0 || record->shown[i] > LARGEST || record->base[i] < -LARGEST ||
            record->base[i] > LARGEST)
            return false;
    return record->heard > clock_wall() - KEEP_TIME &&
           (!previous || previous->node < record->node ||
            (previous->node == record->node && previous->uuid < record->uuid));
}

/* After a reboot the counters begin again, with what had not been shown by then. */
static void load(struct counters *counters)
{
    FILE *file = fopen(counters->path, "re");
    struct record record, *last = NULL;
    struct header header;

    if (!file)
        return;

    bool ours = fread(&header, sizeof(header), 1, file) == 1 &&
                memcmp(header.magic, counters->header.magic, sizeof(header.magic)) == 0;
    bool rebooted = ours && memcmp(&header, &counters->header, sizeof(header)) != 0;
    while (ours && counters->records.count < MOST_RECORDS &&
           fread(&record, sizeof(record), 1, file) == 1) {
        if (!is_sound(&record, last))
            continue;
        for (int i = 0; rebooted && i < COUNTERS; i++) {
            record.base[i] += record.shown[i];
            record.shown[i] = 0;
        }
        if (!(last = array_push(&counters->records)))
            break;
        *last = record;
    }
    counters->changed = true;
    fclose(file);
}

struct counters *counters_create(const char *folder, const char *boot_id)
{
    struct counters *counters = calloc(1, sizeof(*counters));

    if (!counters || !folder)
        return counters;
    snprintf(counters->path, sizeof(counters->path), "%s/" COUNTERS_FILE, folder);
    TEXT_COPY(counters->header.magic, "gputally counters 1");
    TEXT_COPY(counters->header.boot_id, boot_id);
    load(counters);
    return counters;
}

void counters_destroy(struct counters *counters)
{
    if (counters)
        array_free(&counters->records);
    free(counters);
}
