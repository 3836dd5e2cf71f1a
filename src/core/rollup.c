#include "core/rollup.h"

#include <stdio.h>

#include "util/text.h"

/* Texts, each with its NUL, end to end. */
struct group_key {
    char bytes[ROLLUP_JOB_KEYS * 2 * JOB_TEXT_SIZE];
    size_t size;
};

static void add_text(struct group_key *key, const char *text)
{
    size_t length = (size_t)min64((int64_t)strlen(text), 2 * JOB_TEXT_SIZE - 1);

    memcpy(key->bytes + key->size, text, length);
    key->size += length;
    key->bytes[key->size++] = '\0';
}

static const char *take_text(const char **next)
{
    const char *text = *next;

    *next += strlen(text) + 1;
    return text;
}

static int number_for(struct rollup *rollup, struct numbering *table, const void *key, size_t size)
{
    int number = numbering_add(table, key, size);

    rollup->broken |= number < 0;
    return number;
}

static bool passes(const char *text, const char *wanted)
{
    return !wanted || text_equal(text, wanted);
}

struct rollup_owner rollup_owner(struct rollup *rollup, const struct rollup_label *label)
{
    const char *user = label->of[ROLLUP_USER];
    struct group_key key;

    if ((rollup->user && !text_equal(user, rollup->user) &&
         !text_equal(user, rollup->user_number)) ||
        !passes(label->of[ROLLUP_ACCOUNT], rollup->account) ||
        !passes(label->of[ROLLUP_PARTITION], rollup->partition))
        return (struct rollup_owner){-1, false};
    key.size = 0;
    for (enum rollup_key i = 0; i < ROLLUP_JOB_KEYS; i++)
        add_text(&key, rollup_is_by(rollup, i) ? label->of[i] : "");
    return (struct rollup_owner){number_for(rollup, &rollup->labels, key.bytes, key.size),
                                 label->outsider};
}

/* A GPU's index tells it apart only where it has no UUID. */
static void make_device_key(struct group_key *key, unsigned keys,
                            const struct rollup_device *device)
{
    bool by_gpu = keys & ROLLUP_BY(ROLLUP_GPU);
    char index[24] = "";

    if (by_gpu && !*device->uuid)
        snprintf(index, sizeof(index), "%lld", (long long)device->index);
    key->size = 0;
    add_text(key, by_gpu || keys & ROLLUP_BY(ROLLUP_NODE) ? device->node : "");
    add_text(key, by_gpu ? device->uuid : "");
    add_text(key, keys & ROLLUP_BY(ROLLUP_MODEL) ? device->model : "");
    add_text(key, index);
}

static int price_number(struct rollup *rollup, const char *model)
{
    double price = rollup->price_of ? rollup->price_of(model, rollup->price_arg) : UNKNOWN;

    for (size_t i = 0; i < rollup->prices.count; i++)
        if (rollup->prices.at[i] == price)
            return (int)i;
    rollup->broken |= array_put(&rollup->prices, price) < 0;
    return (int)rollup->prices.count - 1;
}

struct rollup_kind rollup_kind(struct rollup *rollup, const struct rollup_device *device)
{
    struct group_key key;

    make_device_key(&key, rollup->keys, device);

    int group = number_for(rollup, &rollup->devices, key.bytes, key.size);
    if (group == (int)rollup->device_groups.count && !array_push(&rollup->device_groups))
        rollup->broken = true;
    if (!rollup->broken && rollup_is_by(rollup, ROLLUP_GPU)) {
        struct rollup_device_group *name = &rollup->device_groups.at[group];

        name->index = device->index;
        name->instance = device->instance;
        if (*device->model)
            TEXT_COPY(name->model, device->model);
    }
    return (struct rollup_kind){group, price_number(rollup, device->model)};
}

/* NULL if the rollup has failed. It lasts until the next is asked for. */
static struct rollup_row *row_at(struct rollup *rollup, int label_group, int device_group, int bin)
{
    const int place[] = {label_group, device_group, bin};

    if (rollup->broken || rollup->too_large)
        return NULL;

    /* Most often it is the one that was asked for last with those devices. */
    size_t *last = &rollup->device_groups.at[device_group].last_row;
    struct rollup_row *row = *last ? &rollup->rows.at[*last - 1] : NULL;
    if (row && row->label_group == label_group && row->bin == bin)
        return row;

    int number = number_for(rollup, &rollup->places, place, sizeof(place));
    *last = (size_t)number + 1;
    if (number < (int)rollup->rows.count)
        return number < 0 ? NULL : &rollup->rows.at[number];

    row = array_push(&rollup->rows);
    rollup->broken |= !row;
    rollup->too_large |= number >= ROLLUP_MOST_ROWS;
    if (row)
        *row = (struct rollup_row){
            .label_group = label_group, .device_group = device_group, .bin = bin};
    return row;
}

void rollup_charge_add(struct rollup_charge *sum, const struct rollup_charge *part, int sign)
{
    sum->billed += sign * part->billed;
    sum->billed_idle += sign * part->billed_idle;
    sum->elapsed += sign * part->elapsed;
    sum->elapsed_idle += sign * part->elapsed_idle;
}

static void add_charge(struct rollup *rollup, struct rollup_row *row, int price,
                       struct rollup_charge charge, int sign)
{
    while (!rollup->broken && (int)row->charges.count <= price)
        rollup->broken = !array_push(&row->charges);
    if (!rollup->broken)
        rollup_charge_add(&row->charges.at[price], &charge, sign);
}

void rollup_move_usage(struct rollup *rollup, struct rollup_owner owner, struct rollup_kind kind,
                       const struct usage *usage, int from, int to)
{
    for (int sign = -1; sign <= 1 && owner.group >= 0; sign += 2) {
        int bin = sign < 0 ? from : to;
        struct rollup_row *row =
            bin == NO_BIN ? NULL : row_at(rollup, owner.group, kind.group, bin);

        if (!row)
            continue;
        usage_add(owner.outsider ? &row->outside : &row->held, usage, sign);
        add_charge(
            rollup, row, kind.price,
            (struct rollup_charge){.billed = usage->billed, .billed_idle = usage->billed_idle},
            sign);
    }
}

/* ---- Jobs ---- */

/* A finding is of a job's whole life, so a row gets a part of it: by the share of that life which
 * is in its bin, and the share of the job's allocated time which is billed for its GPU. Each share
 * is given by its two ends. */
struct share {
    double time[2], gpu[2];
};

/* The corners are rounded, and not the part, so that parts add up exactly however they are cut. */
static usec_t part_of(usec_t amount, const struct share *share)
{
    usec_t part = 0;

    for (int t = 0; t <= 1; t++)
        for (int g = 0; g <= 1; g++)
            part +=
                (t == g ? 1 : -1) * (usec_t)((double)amount * share->gpu[g] * share->time[t] + 0.5);
    return part;
}

static void count_job(struct rollup_row *row, const struct rollup_job *job, bool outsider,
                      int64_t serial)
{
    if (row->last_job == serial)
        return;
    row->last_job = serial;
    ++*(outsider ? &row->stays : &row->jobs);
    row->examined += !outsider && job->finding_kinds != UNKNOWN;
}

static void add_findings(struct rollup_row *row, const struct rollup_job *job, usec_t allocated,
                         const struct share *share)
{
    FINDINGS_FOREACH(kind, job->finding_kinds) {
        row->finding_costs[kind] += part_of(min64(job->finding_costs[kind], allocated), share);
        if (kind == FINDING_OVERSIZED_GPU)
            row->oversized += part_of(allocated, share);
    }
}

/* What is the same for all of a job's bins. */
struct counting {
    const struct rollup_job *job;
    struct rollup_owner owner;
    usec_t allocated, length;
};

static double share_of(int64_t part, int64_t whole)
{
    return (double)min64(max64(part, 0), whole) / (double)max64(whole, 1);
}

static void add_to_bin(struct rollup *rollup, const struct counting *it, int bin)
{
    const struct rollup_job *job = it->job;
    const usec_t *edge = &rollup->edges.at[bin];
    struct share share = {.time = {share_of(edge[0] - job->start, it->length),
                                   share_of(edge[1] - job->start, it->length)}};
    usec_t billed = 0;

    ARRAY_FOREACH(gpu, &job->gpus) {
        struct rollup_row *row = row_at(rollup, it->owner.group, gpu->kind.group, bin);

        if (!row)
            return;
        if (job->leads || rollup_is_by_device(rollup))
            count_job(row, job, it->owner.outsider, rollup->last_job);
        if (it->owner.outsider)
            continue;
        if (gpu == job->gpus.at && job->leads && job->wait != UNKNOWN && job->start >= edge[0])
            rollup->broken |= array_put(&row->waits, job->wait) < 0;
        share.gpu[0] = share.gpu[1];
        share.gpu[1] = share_of(billed += gpu->usage.billed, it->allocated);
        add_findings(row, job, it->allocated, &share);
    }
}

void rollup_add_job(struct rollup *rollup, struct rollup_owner owner, const struct rollup_job *job)
{
    const edge_list *edges = &rollup->edges;
    struct counting it = {job, owner, 0, 0};
    usec_t end = job->end == FOREVER ? max64(job->booked, job->start + 1) : job->end;

    if (owner.group < 0 || end <= edges->at[0] || job->start >= edges->at[edges->count - 1])
        return;
    ARRAY_FOREACH(gpu, &job->gpus)
        it.allocated += gpu->usage.allocated;
    it.length = max64(end - job->start, 1);
    rollup->last_job++;
    if (job->leads)
        count_job(&rollup->total, job, owner.outsider, rollup->last_job);
    FINDINGS_FOREACH(kind, job->leads && !owner.outsider ? job->finding_kinds : 0)
        rollup->finding_jobs[kind]++;
    for (int bin = (int)max64(bins_place(edges, job->start), 0);
         bin < bins_count(edges) && edges->at[bin] < max64(end, job->start + 1); bin++)
        if (edges->at[bin] < edges->at[bin + 1])
            add_to_bin(rollup, &it, bin);
}

/* ---- Devices ---- */

static usec_t in_whole_gpus(usec_t time, int64_t share)
{
    share = min64(max64(share, 0), WHOLE_SHARE);
    return time / WHOLE_SHARE * share + time % WHOLE_SHARE * share / WHOLE_SHARE;
}

void rollup_add_device(struct rollup *rollup, const struct rollup_device *device, int64_t share,
                       bool divided, const struct device_time *time)
{
    struct rollup_owner owner =
        rollup_owner(rollup, &(struct rollup_label){.of = {"", "", "", ""}});
    struct rollup_kind kind = rollup_kind(rollup, device);
    struct rollup_row *row = row_at(rollup, owner.group, kind.group, 0);
    usec_t idle = time->covered - time->busy - time->video;
    struct group_key key;

    if (!row)
        return;
    row->listed = true;
    device_time_add(&row->time, time, 1);
    add_charge(rollup, row, kind.price,
               (struct rollup_charge){.elapsed = in_whole_gpus(time->elapsed, share),
                                      .elapsed_idle = in_whole_gpus(idle, share)},
               1);
    if (divided)
        return;

    /* Each of a node's ledgers lists its GPUs. */
    int known = (int)rollup->gpus.ends.count;
    make_device_key(&key, ROLLUP_BY(ROLLUP_GPU), device);
    row->gpus += number_for(rollup, &rollup->gpus, key.bytes, key.size) == known;
}

/* ---- The end ---- */

/* Among devices, the jobs that have had none get no row. */
static bool is_empty(const struct rollup *rollup, const struct rollup_row *row)
{
    static const struct usage none;

    return !row->listed && (rollup->with_devices || row->jobs + row->stays == 0) &&
           memcmp(&row->held, &none, sizeof(none)) == 0 &&
           memcmp(&row->outside, &none, sizeof(none)) == 0;
}

static void name_row(const struct rollup *rollup, struct rollup_row *row)
{
    const struct rollup_device_group *name = &rollup->device_groups.at[row->device_group];
    const char *next = numbering_key(&rollup->labels, row->label_group);

    for (enum rollup_key key = 0; key < ROLLUP_JOB_KEYS; key++)
        row->label.of[key] = take_text(&next);
    next = numbering_key(&rollup->devices, row->device_group);
    row->device.node = take_text(&next);
    row->device.uuid = take_text(&next);
    row->device.model = rollup_is_by(rollup, ROLLUP_MODEL) ? next : name->model;
    row->device.index = name->index;
    row->device.instance = name->instance;
}

static void add_to_total(struct rollup *rollup, const struct rollup_row *row)
{
    struct rollup_row *total = &rollup->total;

    usage_add(&total->held, &row->held, 1);
    usage_add(&total->outside, &row->outside, 1);
    ARRAY_FOREACH(charge, &row->charges)
        add_charge(rollup, total, (int)(charge - row->charges.at), *charge, 1);
    ARRAY_FOREACH(wait, &row->waits)
        rollup->broken |= array_put(&total->waits, *wait) < 0;
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        total->finding_costs[kind] += row->finding_costs[kind];
    total->oversized += row->oversized;
    total->gpus += row->gpus;
    device_time_add(&total->time, &row->time, 1);
}

static void release_row(struct rollup_row *row)
{
    array_free(&row->charges);
    array_free(&row->waits);
}

void rollup_finish(struct rollup *rollup)
{
    size_t kept = 0;

    if (rollup->broken)
        return;
    ARRAY_FOREACH(row, &rollup->rows) {
        add_to_total(rollup, row);
        name_row(rollup, row);
        if (is_empty(rollup, row))
            release_row(row);
        else
            rollup->rows.at[kept++] = *row;
    }
    rollup->rows.count = kept;
}

void rollup_release(struct rollup *rollup)
{
    ARRAY_FOREACH(row, &rollup->rows)
        release_row(row);
    release_row(&rollup->total);
    array_free(&rollup->edges);
    array_free(&rollup->rows);
    array_free(&rollup->prices);
    array_free(&rollup->device_groups);
    numbering_free(&rollup->labels);
    numbering_free(&rollup->devices);
    numbering_free(&rollup->places);
    numbering_free(&rollup->gpus);
}

/* The value that would be at `rank` if they were sorted. Hoare's selection, since sorting a million
 * would take longer than all the rest of a report. */
static usec_t select_rank(usec_t *values, int64_t count, int64_t rank)
{
    for (int64_t low = 0, high = count - 1; low < high;) {
        usec_t pivot =
            values[low + (int64_t)(text_hash(&high, sizeof(high)) % (uint64_t)(high - low))];
        int64_t left = low, right = high;

        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                usec_t value = values[left];

                values[left++] = values[right];
                values[right--] = value;
            }
        }
        low = right < rank ? left : low;
        high = rank < left ? right : high;
    }
    return values[rank];
}

struct rollup_waits rollup_waits(struct rollup_row *row)
{
    usec_t *waits = row->waits.at;
    int64_t count = (int64_t)row->waits.count;
    usec_t upper = select_rank(waits, count, count / 2), lower = count % 2 ? upper : 0;
    struct rollup_waits result = {0};

    for (int64_t i = 0; i < count; i++) {
        result.sum = min64(result.sum + waits[i], FOREVER);
        lower = i < count / 2 ? max64(lower, waits[i]) : lower;
    }
    result.median = (lower + upper) / 2;
    result.p95 =
        select_rank(waits + count / 2, count - count / 2, percentile_place(count, 95) - count / 2);
    return result;
}
