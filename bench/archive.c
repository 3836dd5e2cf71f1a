/* bench-archive HUB_DB NODES DAYS JOBS
 *
 * Fills a hub's store with the last DAYS of that many nodes of 8 GPUs, day by day, through the
 * hub's own merging. It makes up the rows that the nodes would have sent, less their minutes. */
#include <stdio.h>

#include "core/findings.h"
#include "living.h"
#include "store/hub.h"
#include "store/hub/stage.h"
#include "util/text.h"
#include "util/units.h"

#define GPUS 8
/* So many jobs, from all over the history, are the tasks of one array. */
#define ARRAY_TASKS 10000
#define ARRAY_ID    "99999999"

/* Each node has one of the models, and is in the partition of that name. */
static const char *const models[] = {"NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3",
                                     "NVIDIA L40S", "NVIDIA H200"};
static const char *const partitions[COUNT_OF(models)] = {"a100", "h100", "l40s", "h200"};

static size_t model_of(int64_t device)
{
    return (size_t)(device / LEDGER_KEYS) % COUNT_OF(models);
}

struct place {
    int64_t device, turn, job;
    usec_t start, end, lead;
    int percent;
};

struct archive {
    struct store *store;
    struct place *places;
    int64_t count, turns, jobs;
    usec_t first, last;
};

/* Binds the numbers that come before or after a struct's columns, and returns the next place. */
static int put_numbers(struct query *loader, int at, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        db_set_int(loader, at++, numbers[i]);
    return at;
}

static void finish_row(struct store *store, struct query *loader, int at)
{
    db_set_int(loader, at, 1);
    db_run(store, loader);
}

static struct usage usage_of(usec_t length, int percent)
{
    return (struct usage){length,
                          length,
                          length / 100 * percent,
                          .metered = length,
                          .billed = length,
                          .billed_idle = length - length / 100 * percent,
                          .energy = length / MSEC * (60 + 3 * percent)};
}

static void make_series(struct series *series, usec_t length, int64_t about)
{
    /* From the end, so that it has its last width at once. */
    for (usec_t step = length / SERIES_BUCKETS + 1, to = length; to > 0; to -= step)
        series_add(series, to - step, to, (double)(about + random_below(10)), 1);
}

/* At its end: seconds for most, minutes for one in ten, and over half an hour for a very few. */
static usec_t last_idleness(void)
{
    if (random_below(100000) == 0)
        return 40 * MINUTE;
    return random_below(random_below(10) == 0 ? 20 * MINUTE : 20 * SECOND);
}

/* None for a third of the jobs, and one or two for the others. */
static void add_findings(struct job *job)
{
    struct findings list = {0};

    for (int64_t count = random_below(3); count > 0; count--) {
        enum finding_kind kind = (enum finding_kind)random_below(FINDING_KINDS);
        usec_t cost = random_below((job->end - job->start) / 2 + 1);

        findings_add(&list, kind, finding_has_cost(kind) ? cost : UNKNOWN, "%s", job->advice);
    }
    findings_store(&list, job);
}

static void add_job(struct archive *archive, struct place *place)
{
    struct job job = {
        .label = {"slurm", "bench", .name = "train.sbatch", .nodes = 1, .cpus = 8},
        .final = 1,
        .verdict = VERDICT_LOW_USE,
        .advice = "Only 45% busy. Try larger batches, and profile what it does between kernels."};
    usec_t turn = (archive->last - archive->first - place->lead) / archive->turns;
    usec_t from = archive->first + place->lead + place->turn++ * turn;
    int64_t apart = max64(archive->count * archive->turns / ARRAY_TASKS, 1),
            task = archive->jobs / apart;
    bool is_task = archive->jobs % apart == 0 && task < ARRAY_TASKS;
    int user = is_task ? 0 : (int)random_below(USERS);

    if (is_task) {
        TEXT_COPY(job.label.array, ARRAY_ID);
        snprintf(job.label.alias, sizeof(job.label.alias), ARRAY_ID "_%lld", (long long)task);
    }

    job.start = job.start_wall = place->start = from + random_below(turn / 10);
    job.end = job.end_wall = place->end = from + turn - random_below(turn / 10);
    job.key = place->job = place->device + GPUS * place->turn;
    job.label.uid = 5000 + user;
    place->percent = (int)random_below(91);
    snprintf(job.label.id, sizeof(job.label.id), "%lld", (long long)++archive->jobs);
    snprintf(job.label.user, sizeof(job.label.user), "user%03d", user);
    snprintf(job.label.account, sizeof(job.label.account), "group%02d", user % ACCOUNTS);
    TEXT_COPY(job.label.partition, partitions[model_of(place->device)]);
    TEXT_COPY(job.label.qos, random_below(5) ? "normal" : "high");
    job.label.submit = job.start - random_below(random_below(4) ? 10 * MINUTE : DAY);
    add_findings(&job);

    struct job_gpu gpu = {place->device,
                          usage_of(job.end - job.start, place->percent),
                          random_below(80 * GIB),
                          .held = 1,
                          .seen = 1,
                          .rhythm = {.until = job.end, .idle = last_idleness()}};
    make_series(&job.cpu_series, job.end - job.start, 300);
    make_series(&gpu.utilization, job.end - job.start, place->percent);
    make_series(&gpu.power, job.end - job.start, 60 + 3 * place->percent);
    make_series(&gpu.memory, job.end - job.start, gpu.peak_memory >> 20);

    struct query *loader = stage_loader(archive->store, COPIED_JOBS);
    int at = db_put(loader, db_put(loader, 1, job_columns, &job), usage_columns, &gpu.usage);
    finish_row(archive->store, loader, put_numbers(loader, at, &gpu.rhythm.idle, 1));
    loader = stage_loader(archive->store, COPIED_JOB_GPUS);
    db_set_int(loader, 1, job.key);
    finish_row(archive->store, loader,
               db_put(loader, db_put(loader, 2, job_gpu_columns, &gpu), usage_columns, &gpu.usage));
    free(job.findings);
}

static void add_hour(struct archive *archive, usec_t hour)
{
    struct store *store = archive->store;
    struct query *of_jobs = stage_loader(store, COPIED_JOB_HOURS),
                 *of_devices = stage_loader(store, COPIED_DEVICE_HOURS);

    for (struct place *place = archive->places; place < archive->places + archive->count; place++) {
        struct device_time time = {HOUR, HOUR, .metered = HOUR};

        for (;; add_job(archive, place)) {
            struct usage usage = usage_of(
                min64(place->end, hour + HOUR) - max64(place->start, hour), place->percent);

            if (usage.allocated > 0) {
                int at = put_numbers(of_jobs, 1, (int64_t[]){place->job, hour, place->device}, 3);

                at = db_put(of_jobs, at, usage_columns, &usage);
                finish_row(store, of_jobs, db_put(of_jobs, at, level_columns, &(struct levels){0}));
                time.held += usage.allocated;
                time.job_busy = time.busy += usage.busy;
                time.energy += usage.energy;
            }
            if (place->end >= hour + HOUR || place->turn == archive->turns)
                break;
        }

        int at = put_numbers(of_devices, 1, (int64_t[]){hour, place->device}, 2);
        finish_row(store, of_devices, db_put(of_devices, at, device_time_columns, &time));
    }
}

/* Their ledgers are closed, so the nodes of bench-fleet follow them with new ones. */
static void add_devices(struct archive *archive)
{
    struct store *store = archive->store;

    for (int64_t i = 0; i < archive->count; i++) {
        struct device device = {store_hub_key(1 + i / GPUS, 1 + i % GPUS), .index = i % GPUS,
                                .instance = UNKNOWN, .share = WHOLE_SHARE,
                                .memory_total = 80 * GIB};
        struct query *loader = stage_loader(store, COPIED_DEVICES);
        char name[16];

        snprintf(device.uuid, sizeof(device.uuid), "GPU-00000000-0000-0000-%04d-%012d",
                 (int)(i / GPUS), (int)(i % GPUS));
        TEXT_COPY(device.name, models[model_of(device.key)]);
        finish_row(store, loader, db_put(loader, 1, device_columns, &device));
        archive->places[i] = (struct place){device.key, .lead = random_below(6 * HOUR)};
        if (i % GPUS > 0)
            continue;
        snprintf(name, sizeof(name), "gpu%04d", (int)(i / GPUS));
        loader = DB_QUERY(store,
                          "INSERT INTO ledgers (key, lineage, id, node, address, live, bookmark, "
                          "booked_us, pulled_us) VALUES (?1, ?1, ?2, ?2, '', 0, '', 0, 0)",
                          1 + i / GPUS);
        db_set_text(loader, 2, name);
        db_run(store, loader);
    }
    db_run(store, DB_QUERY(store, "UPDATE ledger SET minutes_since_us = ?", archive->last));
}

static int fill(struct archive *archive, int argc, char **argv, struct error *err)
{
    int64_t nodes, days, jobs;

    if (argc != 5)
        return error_set(err, "usage: bench-archive HUB_DB NODES DAYS JOBS");
    if (integer_parse(argv[2], 1, 9999, &nodes, err) < 0 ||
        integer_parse(argv[3], 1, 3650, &days, err) < 0 ||
        integer_parse(argv[4], nodes * GPUS, INT32_MAX, &jobs, err) < 0 ||
        !(archive->store = store_open_hub(argv[1], err)))
        return -1;
    archive->count = nodes * GPUS;
    archive->turns = jobs / archive->count;
    archive->last = clock_floor(clock_wall(), HOUR);
    archive->first = archive->last - days * DAY;
    if (!(archive->places = calloc((size_t)archive->count, sizeof(*archive->places))))
        return error_memory(err);
    db_script(archive->store, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; "
                              "PRAGMA secure_delete = OFF; PRAGMA cache_size = -1000000");
    for (usec_t hour = archive->first; hour < archive->last; hour += HOUR) {
        if (hour == archive->first || hour % DAY == 0)
            db_begin_writing(archive->store);
        if (hour == archive->first)
            add_devices(archive);
        add_hour(archive, hour);
        if ((hour + HOUR) % DAY != 0 && hour + HOUR != archive->last)
            continue;
        stage_merge(archive->store);
        if (db_finish(archive->store, err) < 0)
            return -1;
    }

    int more = 1;
    while (more > 0)
        more = store_pack_day(archive->store, archive->last, err);
    return more;
}

int main(int argc, char **argv)
{
    struct archive archive = {0};
    struct error err;
    int result = fill(&archive, argc, argv, &err);

    if (result < 0)
        fprintf(stderr, "bench-archive: %s\n", err.text);
    free(archive.places);
    store_close(archive.store);
    return result < 0;
}
