#include "core/ledger.h"

#include <stdio.h>

#include "core/booking.h"
#include "core/paid.h"
#include "util/text.h"

struct ledger *ledger_create(const struct thresholds *thresholds)
{
    struct ledger *ledger = calloc(1, sizeof(*ledger));

    if (ledger)
        ledger->thresholds = *thresholds;
    return ledger;
}

void fact_release(struct fact *fact)
{
    array_free(&fact->steps);
    array_free(&fact->weights);
    array_free(&fact->video);
}

void ledger_destroy(struct ledger *ledger)
{
    if (!ledger)
        return;
    ARRAY_FOREACH(device, &ledger->devices) {
        ARRAY_FOREACH(fact, &(*device)->facts)
            fact_release(fact);
        array_free(&(*device)->facts);
        array_free(&(*device)->claims);
        array_free(&(*device)->paid);
        free(*device);
    }
    ARRAY_FOREACH(job, &ledger->jobs)
        job_destroy(*job);
    array_free(&ledger->stretches);
    array_free(&ledger->devices);
    array_free(&ledger->jobs);
    array_free(&ledger->live);
    array_free(&ledger->postings);
    array_free(&ledger->incidents);
    free(ledger);
}

/* Passes on what an allocation gave, and notes if that is nothing. */
static void *checked(struct ledger *ledger, void *allocated)
{
    ledger->broken |= !allocated;
    return allocated;
}

struct device *ledger_add_device(struct ledger *ledger, usec_t now)
{
    struct device *device = NULL;

    if (array_reserve(&ledger->devices, 1) == 0)
        device = calloc(1, sizeof(*device));
    if (!checked(ledger, device))
        return NULL;
    ledger->devices.at[ledger->devices.count++] = device;
    device->key = (int64_t)ledger->devices.count;
    device->share = WHOLE_SHARE;
    device->minor = device->memory_total = device->power_limit = UNKNOWN;
    device->instance = device->condition.remapped_rows = UNKNOWN;
    device->condition.corrected = device->condition.uncorrected = UNKNOWN;
    ledger_revive_device(ledger, device, now);
    return device;
}

void ledger_revive_device(struct ledger *ledger, struct device *device, usec_t now)
{
    device->present = 1;
    device->settled = device->cursor.until = device->cursor.covered_since = now;
    device->cursor.ring = (struct ring){0};
    device->dirty = device->trimmed = device->cursor_dirty = ledger->urgent = true;
}

struct device_label device_label(const struct device *device)
{
    struct device_label label;

    snprintf(label.text, sizeof(label.text), "%lld", (long long)device->index);
    if (device->parent[0])
        text_append(label.text, sizeof(label.text), ":%lld", (long long)device->instance);
    return label;
}

bool device_is_part_of(const struct device *device, const struct device *whole)
{
    return device->parent[0] && text_equal(device->parent, whole->uuid);
}

void ledger_touch_job(struct ledger *ledger, struct job *job)
{
    ledger_change_job(ledger, job);
    ledger->urgent = true;
}

/* `live` has room for every job, so that touching one never moves the list under a loop. */
bool ledger_adopt_job(struct ledger *ledger, struct job *job)
{
    if (array_reserve(&ledger->live, ledger->jobs.count + 1 - ledger->live.count) < 0 ||
        array_put(&ledger->jobs, job) < 0) {
        job_destroy(job);
        ledger->broken = true;
        return false;
    }
    ledger->live.at[ledger->live.count++] = job;
    job->live = true;
    return true;
}

struct job *ledger_add_job(struct ledger *ledger, const struct job_label *label, usec_t start)
{
    struct job *job = job_create(label);

    if (!checked(ledger, job) || !ledger_adopt_job(ledger, job))
        return NULL;
    job->key = ++ledger->last_job;
    ledger->jobs_since_settling++;
    job->start = start;
    job->start_wall = stretch_wall_at(ledger, start);
    ledger_touch_job(ledger, job);
    return job;
}

static void unbook(struct ledger *ledger, const struct device *device, struct fact *fact)
{
    if (fact->booked)
        booking_apply(ledger, device, fact, -1);
    fact->booked = false;
}

/* Must come before any change to the device's claims after `from`. */
static void reopen(struct ledger *ledger, struct device *device, usec_t from)
{
    ARRAY_FOREACH(fact, &device->facts)
        if (fact->to > from)
            unbook(ledger, device, fact);
    device->dirty = ledger->urgent = true;
}

void ledger_set_share(struct ledger *ledger, struct device *device, int64_t share)
{
    if (share == device->share)
        return;
    reopen(ledger, device, -FOREVER);
    device->share = share;
}

static struct fact *add_fact(struct ledger *ledger, struct device *device, enum fact_kind kind,
                             usec_t from, usec_t to)
{
    struct fact *fact = checked(ledger, array_push(&device->facts));

    if (fact)
        *fact = (struct fact){.id = ++ledger->last_fact,
                              .kind = kind,
                              .from = from,
                              .to = to,
                              .skew = ledger->skew,
                              .portion = stretch_portion_at(ledger, from)};
    return fact;
}

static void move_steps(struct ledger *ledger, struct fact *fact, struct steps *steps)
{
    ledger->broken |= steps->short_of_memory;
    if (fact) {
        fact->steps.at = steps->list.at;
        fact->steps.count = fact->steps.room = steps->list.count;
        steps->list.at = NULL;
    }
    array_free(&steps->list);
}

static void add_unwatched_fact(struct ledger *ledger, struct device *device, const struct job *job,
                               usec_t from, usec_t to, bool paid)
{
    struct steps steps = {.until = from};

    steps_extend(&steps, min64(device->cursor.covered_since, to), PERCENT_GAP);
    steps_extend(&steps, to, 0);

    struct fact *fact = add_fact(ledger, device, FACT_UNWATCHED, from, to);
    move_steps(ledger, fact, &steps);
    if (!fact)
        return;
    fact->amount = job->key;
    fact->split = paid ? SPLIT_PAID : SPLIT_UNASKED;
    /* It goes first, so that the job's time is booked in order. */
    struct fact first = *fact;
    memmove(device->facts.at + 1, device->facts.at, (device->facts.count - 1) * sizeof(first));
    device->facts.at[0] = first;
}

/* Accounts for the part of a hold that lies before the window. */
static void add_unwatched(struct ledger *ledger, struct device *device, const struct job *job,
                          usec_t from, usec_t to)
{
    for (to = min64(to, device->settled); from < to;) {
        usec_t start = from;
        bool paid = paid_before(device, &start, to);

        add_unwatched_fact(ledger, device, job, start, to, paid);
        to = start;
    }
}

static struct claim *find_hold(const struct device *device, int64_t job)
{
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->kind == CLAIM_HOLD && claim->job == job)
            return claim;
    return NULL;
}

struct claim *device_open_claim(const struct device *device, enum claim_kind kind, int64_t job)
{
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->kind == kind && claim->job == job && claim->to == FOREVER)
            return claim;
    return NULL;
}

static void add_claim(struct ledger *ledger, struct device *device, enum claim_kind kind,
                      int64_t job, usec_t from, usec_t to)
{
    reopen(ledger, device, from);

    struct claim *added = checked(ledger, array_push(&device->claims));
    if (added)
        *added = (struct claim){kind, job, from, to, ++ledger->last_claim, false};
}

void ledger_hold(struct ledger *ledger, struct device *device, struct job *job)
{
    struct job_gpu *gpu = checked(ledger, job_need_gpu(job, device->key));

    if (!gpu || gpu->held)
        return;
    add_claim(ledger, device, CLAIM_HOLD, job->key, job->start, job->end);
    /* After a hold that was taken for a mistake, the settled part is still booked. */
    if (gpu->usage.allocated == 0)
        add_unwatched(ledger, device, job, job->start, job->end);
    gpu->held = 1;
    job->final = 0;
    ledger_touch_job(ledger, job);
}

void ledger_unhold(struct ledger *ledger, struct device *device, struct job *job)
{
    struct claim *claim = find_hold(device, job->key);
    struct job_gpu *gpu = job_find_gpu(job, device->key);

    if (!claim || !gpu)
        return;
    reopen(ledger, device, claim->from);
    array_remove(&device->claims, (size_t)(claim - device->claims.at), 1);
    device->trimmed = true;
    for (size_t i = device->facts.count; i-- > 0;) {
        struct fact *fact = &device->facts.at[i];

        if (fact->kind == FACT_UNWATCHED && fact->amount == job->key) {
            fact->to = fact->from; /* it stays, empty, so that the stored one is replaced */
            fact->stored = false;
        }
    }
    gpu->held = 0;
    ledger_touch_job(ledger, job);
}

void ledger_backdate_job(struct ledger *ledger, struct job *job, usec_t start)
{
    usec_t by = job->start - start;

    if (by <= 0)
        return;
    ARRAY_FOREACH(gpu, &job->gpus) {
        struct device *device = ledger_device(ledger, gpu->device);
        struct claim *claim = find_hold(device, job->key);

        reopen(ledger, device, start);
        if (claim) {
            add_unwatched(ledger, device, job, start, claim->from);
            claim->from = start;
            claim->stored = false;
        }
        series_shift(&gpu->utilization, by);
        series_shift(&gpu->power, by);
        series_shift(&gpu->memory, by);
    }
    series_shift(&job->cpu_series, by);
    series_shift(&job->host_memory_series, by);
    job->start_wall += stretch_wall_at(ledger, start) - stretch_wall_at(ledger, job->start);
    job->start = start;
    job->end_wall = max64(job->end_wall, job->start_wall);
    ledger_touch_job(ledger, job);
}

static void close_claim(struct ledger *ledger, struct device *device, struct claim *claim,
                        usec_t at)
{
    at = max64(at, claim->from);
    if (at >= claim->to)
        return;
    reopen(ledger, device, at);
    claim->to = at;
    claim->stored = false;
}

void ledger_end_job(struct ledger *ledger, struct job *job, usec_t end)
{
    end = max64(end, job->start);
    if (end >= job->end)
        return;
    ARRAY_FOREACH(device, &ledger->devices)
        ARRAY_FOREACH(claim, &(*device)->claims)
            if (claim->job == job->key)
                close_claim(ledger, *device, claim, end);
    job->end = end;
    job->end_wall = max64(stretch_wall_at(ledger, end), job->start_wall);
    ledger_touch_job(ledger, job);
}

void ledger_arrive(struct ledger *ledger, struct device *device, int64_t job, usec_t at)
{
    struct job *owner = ledger_job(ledger, job);
    usec_t from = at, to = FOREVER;

    if (device_open_claim(device, CLAIM_PRESENCE, job))
        return;
    if (owner) {
        struct job_gpu *gpu = checked(ledger, job_need_gpu(owner, device->key));

        if (!gpu)
            return;
        gpu->seen = 1;
        gpu->held |= job_is(owner, SCHEDULER_OUTSIDER);
        from = max64(at, owner->start);
        to = max64(owner->end, from);
        ledger_touch_job(ledger, owner);
    }
    add_claim(ledger, device, CLAIM_PRESENCE, job, from, to);
}

void ledger_leave(struct ledger *ledger, struct device *device, int64_t job, usec_t at)
{
    struct claim *claim = device_open_claim(device, CLAIM_PRESENCE, job);

    if (claim)
        close_claim(ledger, device, claim, at);
}

void ledger_suspend(struct ledger *ledger, struct job *job, usec_t at)
{
    usec_t unread = max64(job->cpu_until - at, 0);

    ARRAY_FOREACH(gpu, &job->gpus) {
        if (!gpu->held)
            continue;
        add_claim(ledger, ledger_device(ledger, gpu->device), CLAIM_SUSPENSION, job->key, at,
                  job->end);
        /* What has been taken for idleness since then was none. */
        gpu->rhythm.idle = max64(gpu->rhythm.idle - max64(gpu->rhythm.until - at, 0), 0);
    }
    job->cpu_idle = max64(job->cpu_idle - unread, 0);
    job->cpu_measured -= min64(unread, job->cpu_measured / 2);
    job->suspended_since = at;
    ledger_touch_job(ledger, job);
}

void ledger_resume(struct ledger *ledger, struct job *job, usec_t at)
{
    ARRAY_FOREACH(gpu, &job->gpus) {
        struct device *device = ledger_device(ledger, gpu->device);
        struct claim *claim = device_open_claim(device, CLAIM_SUSPENSION, job->key);

        if (claim)
            close_claim(ledger, device, claim, at);
    }
    job->suspended_since = 0;
    ledger_touch_job(ledger, job);
}

static void add_steps(struct ledger *ledger, struct device *device, struct steps *steps)
{
    struct cursor *cursor = &device->cursor;
    struct fact *fact = NULL;
    bool spot = steps->spot;

    if (steps->until > cursor->until)
        fact = add_fact(ledger, device, FACT_TIME, cursor->until, steps->until);
    move_steps(ledger, fact, steps);
    if (!fact)
        return;
    fact->amount = spot;
    ARRAY_FOREACH(step, &fact->steps)
        if (step->percent == PERCENT_GAP)
            cursor->covered_since = step->end;
    cursor->until = fact->to;
    device->cursor_dirty = true;
}

/* A fact is of one portion, so the first reading of a stretch is cut where that began. */
void ledger_add_time(struct ledger *ledger, struct device *device, struct steps *steps)
{
    const struct stretch *present = stretch_present(ledger);

    if (present && device->cursor.until < present->began && present->began < steps->until) {
        struct steps outage = {.until = device->cursor.until, .spot = steps->spot};
        size_t over = 0;

        ARRAY_FOREACH(step, &steps->list) {
            steps_extend(&outage, min64(step->end, present->began), step->percent);
            over += step->end <= present->began;
        }
        if (over > 0)
            array_remove(&steps->list, 0, over);
        add_steps(ledger, device, &outage);
    }
    add_steps(ledger, device, steps);
}

void ledger_add_gap(struct ledger *ledger, struct device *device, usec_t until)
{
    struct steps steps = {.until = device->cursor.until};

    steps_extend(&steps, until, PERCENT_GAP);
    ledger_add_time(ledger, device, &steps);
}

static void add_weight(struct ledger *ledger, weight_list *weights, int64_t job, int64_t amount)
{
    struct weight *found = NULL;

    ARRAY_FOREACH(weight, weights)
        if (weight->job == job)
            found = weight;
    if (!found && !(found = checked(ledger, array_push(weights))))
        return;
    found->job = job;
    found->amount += amount;
}

void ledger_add_energy(struct ledger *ledger, struct device *device, usec_t from, usec_t to,
                       int64_t millijoules)
{
    struct fact *energy = from < to ? add_fact(ledger, device, FACT_ENERGY, from, to) : NULL;

    if (!energy)
        return;
    energy->amount = millijoules;
    ARRAY_FOREACH(fact, &device->facts) {
        usec_t overlap = min64(fact->to, to) - max64(fact->from, from);

        if (fact->kind == FACT_TIME && overlap > 0)
            ARRAY_FOREACH(weight, &fact->weights)
                add_weight(ledger, &energy->weights, weight->job, weight->amount * overlap);
    }
}

void ledger_weigh(struct ledger *ledger, struct device *device, usec_t from, enum split split,
                  const struct weight *weights, size_t count)
{
    ARRAY_FOREACH(fact, &device->facts) {
        if (fact->kind != FACT_TIME || fact->to <= from || fact->split != SPLIT_UNASKED)
            continue;
        ledger->urgent |= fact->stored;
        unbook(ledger, device, fact);
        fact->split = split;
        fact->stored = false;
        for (size_t i = 0; i < count; i++)
            add_weight(ledger, &fact->weights, weights[i].job, weights[i].amount);
    }
}

static void set_video(struct ledger *ledger, struct device *device, usec_t from,
                      const struct weight *shares, size_t count)
{
    ARRAY_FOREACH(fact, &device->facts) {
        if (fact->kind != FACT_TIME || fact->to <= from || fact->video.count + count == 0)
            continue;
        ledger->urgent |= fact->stored;
        unbook(ledger, device, fact);
        fact->stored = false;
        fact->video.count = 0;
        for (size_t i = 0; i < count; i++)
            add_weight(ledger, &fact->video, shares[i].job, shares[i].amount);
    }
}

void ledger_presume_video(struct ledger *ledger, struct device *device, usec_t from, bool goes_on)
{
    weight_list last = {0};

    ARRAY_FOREACH(fact, &device->facts)
        if (goes_on && fact->kind == FACT_TIME && fact->to <= from)
            last = fact->video;
    set_video(ledger, device, from, last.at, last.count);
}

void ledger_add_video(struct ledger *ledger, struct device *device, usec_t from,
                      const struct weight *shares, size_t count)
{
    ARRAY_FOREACH(claim, &device->claims) {
        struct job *job = claim->to > from ? ledger_job(ledger, claim->job) : NULL;
        struct job_gpu *gpu = job ? job_find_gpu(job, device->key) : NULL;

        if (gpu && !gpu->video_known && shares[0].amount != VIDEO_UNKNOWN) {
            gpu->video_known = true;
            ledger_change_job(ledger, job);
        }
    }
    /* That there was none is not worth storing. */
    set_video(ledger, device, from, shares, shares[0].amount ? count : 0);
}

void ledger_add_incident(struct ledger *ledger, struct incident incident)
{
    ARRAY_FOREACH(old, &ledger->incidents)
        if (memcmp(old, &incident, sizeof(incident)) == 0)
            return;

    struct incident *added = checked(ledger, array_push(&ledger->incidents));
    if (added)
        *added = incident;
    ledger->urgent = true;
}

void ledger_add_intrusion(struct ledger *ledger, const struct device *device,
                          const struct job *holder, const struct job *intruder, usec_t at)
{
    /* By the holder's own clock, so that it is the same incident if it is noticed again. */
    usec_t wall = holder->start_wall + (at - holder->start);

    ledger_add_incident(ledger, (struct incident){wall, device->key, holder->key, INCIDENT_INTRUDER,
                                                  intruder->key});
    ledger_add_incident(ledger, (struct incident){wall, device->key, intruder->key,
                                                  INCIDENT_INTRUSION, holder->key});
}
