#include "core/replay.h"

struct playing {
    struct replay *replay;
    struct policy_input input;
    ARRAY(int) running; /* indices of replay->jobs, in step with `jobs` */
    ARRAY(struct policy_job) jobs;
    ARRAY(int) waiting;
    ARRAY(struct policy_waiter) waiters;
    ARRAY(struct policy_waiter) served; /* those for which a job has been stopped or signalled */
    ARRAY(usec_t) stops;                /* that count toward the hourly limit */
    struct policy_share *shares;
    struct recent *recents;
    size_t shares_used, recents_used;
    int next_job, next_wait;
};

int segments_add(segment_list *segments, struct segment segment)
{
    struct segment *last = segments->count ? &segments->at[segments->count - 1] : NULL;

    if (segment.to <= segment.from)
        return 0;
    if (!last || last->busy != segment.busy || last->low != segment.low || last->to < segment.from)
        return array_put(segments, segment);
    if (segment.to > last->to) {
        last->use += (segment.use - last->use) * (double)(segment.to - last->to) /
                     (double)(segment.to - last->from);
        last->to = segment.to;
    }
    return 0;
}

/* The one that goes on just before `now`, or NULL. */
static const struct segment *segment_at(const segment_list *segments, size_t *next, usec_t now)
{
    while (*next < segments->count && segments->at[*next].to < now)
        ++*next;
    return *next < segments->count && segments->at[*next].from < now ? &segments->at[*next] : NULL;
}

/* Its length is UNKNOWN where nothing was measured. */
static struct policy_spell spell_at(struct trace *trace, usec_t now)
{
    const struct segment *segment = segment_at(&trace->segments, &trace->next, now);
    usec_t since = segment && !segment->busy ? segment->from : now;

    return (struct policy_spell){since, .length = segment ? now - since : UNKNOWN};
}

/* This comes before spell_at(), which passes over segments. */
static void feed(struct trace *trace, struct recent *recent, usec_t now)
{
    for (size_t i = trace->next; i < trace->segments.count && trace->segments.at[i].from < now;
         i++) {
        const struct segment *segment = &trace->segments.at[i];
        usec_t to = min64(segment->to, now);

        if (to <= trace->fed)
            continue;
        if (segment->from > trace->fed)
            *recent = (struct recent){0};
        recent_add(recent, to - max64(segment->from, trace->fed), segment->use);
        trace->fed = to;
    }
}

static void observe(struct playing *p, struct replay_job *life, struct policy_job *job, usec_t now)
{
    struct recent *recent = p->recents + (job->recent - p->recents);
    bool stalled = false;

    job->known = life->known;
    job->idle = job->cpu = (struct policy_spell){.length = FOREVER};
    job->idlest = (struct policy_spell){0};
    job->stalled = FOREVER;
    job->measured_until = now;
    ARRAY_FOREACH(trace, &life->traces) {
        if (trace->place >= 0)
            feed(trace, recent, now);

        struct policy_spell spell = spell_at(trace, now);
        struct policy_spell *all = trace->place < 0 ? &job->cpu : &job->idle;
        all->since = max64(all->since, spell.since);
        all->length = min64(all->length, spell.length);
        if (trace->place < 0)
            continue;
        job->known &= spell.length != UNKNOWN;
        job->used |= trace->used_at <= now;
        job->idlest = spell.length > job->idlest.length ? spell : job->idlest;

        const struct segment *spin = segment_at(&trace->spins, &trace->next_spin, now);
        usec_t spun = spin ? min64(now - spin->from, recent_length(recent)) : 0;
        stalled |= spin && spun >= min64(p->replay->stalled_after, (now - life->start) / 5 * 4);
        job->stalled = min64(job->stalled, max64(spun, spell.length));
        recent++;
    }
    job->stalled = stalled ? job->stalled : 0;
    job->unworked = job->idle.length;
}

static int admit_job(struct playing *p, int index)
{
    const struct replay_job *life = &p->replay->jobs[index];
    struct policy_share *shares = p->shares + p->shares_used;
    struct policy_job *job = array_reserve(&p->running, 1) == 0 ? array_push(&p->jobs) : NULL;

    if (!job)
        return -1;
    p->running.at[p->running.count++] = index;
    *job = (struct policy_job){.user = life->user,
                               .shares = shares,
                               .exempt = life->exempt,
                               .stoppable = life->stoppable,
                               .settings = life->settings,
                               .cap = life->cap,
                               .recent = p->recents + p->recents_used};
    ARRAY_FOREACH(trace, &life->traces) {
        if (trace->place < 0)
            continue;
        if (job->share_count == 0 || shares[job->share_count - 1].place != trace->place)
            shares[job->share_count++].place = trace->place;
        shares[job->share_count - 1].gpus++;
        job->gpus++;
    }
    job->recent_count = job->gpus;
    p->recents_used += (size_t)job->gpus;
    p->shares_used += (size_t)job->share_count;
    return 0;
}

static int move_jobs(struct playing *p, usec_t now)
{
    struct replay *replay = p->replay;
    size_t kept = 0;

    for (; p->next_job < replay->job_count && replay->jobs[p->next_job].start < now; p->next_job++)
        if (admit_job(p, p->next_job) < 0)
            return -1;
    for (size_t i = 0; i < p->running.count; i++) {
        if (replay->jobs[p->running.at[i]].end <= now)
            continue;
        if (kept < i) {
            p->running.at[kept] = p->running.at[i];
            p->jobs.at[kept] = p->jobs.at[i];
        }
        observe(p, &replay->jobs[p->running.at[kept]], &p->jobs.at[kept], now);
        kept++;
    }
    p->running.count = p->jobs.count = kept;
    return 0;
}

static usec_t last_served(const struct policy_waiter *waiter)
{
    return max64(waiter->served_at, waiter->signalled_at);
}

/* The history has waiters by sort and not by id, so one that was served is taken to be the first
 * of its sort, for as long as there is one. */
static void recall(struct playing *p, const struct policy_waiter *served)
{
    ARRAY_FOREACH(waiter, &p->waiters) {
        if (!last_served(waiter) && waiter->user == served->user &&
            waiter->reach == served->reach && waiter->gpus == served->gpus &&
            waiter->nodes == served->nodes) {
            *waiter = *served;
            return;
        }
    }
}

static int keep_the_served(struct playing *p, usec_t now)
{
    usec_t time = policy_serving_time(p->input.settings);

    p->served.count = 0;
    ARRAY_FOREACH(waiter, &p->waiters) {
        if (!last_served(waiter) || now - last_served(waiter) >= time)
            continue;
        if (array_put(&p->served, *waiter) < 0)
            return -1;
    }
    return 0;
}

static int move_waiters(struct playing *p, usec_t now)
{
    const struct replay *replay = p->replay;
    size_t kept = 0;

    if (!replay->ever_new && keep_the_served(p, now) < 0)
        return -1;
    for (; p->next_wait < replay->wait_count && replay->waits[p->next_wait].from <= now;
         p->next_wait++) {
        if (array_put(&p->waiting, p->next_wait) < 0)
            return -1;
    }
    p->waiters.count = 0;
    ARRAY_FOREACH(index, &p->waiting) {
        const struct replay_wait *wait = &replay->waits[*index];

        if (wait->to <= now)
            continue;
        if (array_reserve(&p->waiters, (size_t)wait->jobs) < 0)
            return -1;
        p->waiting.at[kept++] = *index;
        for (int i = 0; i < wait->jobs; i++)
            p->waiters.at[p->waiters.count++] = wait->waiter;
    }
    p->waiting.count = kept;
    ARRAY_FOREACH(served, &p->served)
        recall(p, served);
    return 0;
}

static int apply(struct playing *p, const struct policy_action *action, usec_t now)
{
    struct replay_job *life = &p->replay->jobs[p->running.at[action->job]];
    struct policy_past *past = &p->jobs.at[action->job].past;
    bool counts = policy_remember(action, now, past,
                                  action->waiter < 0 ? NULL : &p->waiters.at[action->waiter]);

    if (action->verb == POLICY_WARN) {
        life->warnings++;
        life->warned_at = now;
        life->reason = action->idle.cause;
        life->idle = action->idle.length;
    } else if (action->verb == POLICY_STOP) {
        past->leaving_until = FOREVER;
        life->stopped_at = now;
        life->reason = action->idle.cause;
        life->idle = action->idle.length;
    } else if (action->verb == POLICY_ADVISE && action->idle.cause && !life->advised_at) {
        life->advised_at = now;
        life->reason = life->warnings ? life->reason : action->reason;
    }
    return counts ? array_put(&p->stops, now) : 0;
}

static int step(struct playing *p, usec_t now)
{
    struct policy_decision decision = {0};
    int result = move_jobs(p, now) < 0 ? -1 : move_waiters(p, now);

    while (p->stops.count > 0 && now - p->stops.at[0] >= HOUR)
        array_remove(&p->stops, 0, 1);
    p->input.now = now;
    p->input.jobs = p->jobs.at;
    p->input.job_count = (int)p->jobs.count;
    p->input.waiters = p->waiters.at;
    p->input.waiter_count = (int)p->waiters.count;
    p->input.stops_in_last_hour = (int)p->stops.count;
    p->replay->waited += p->waiters.count > 0 ? p->replay->step : 0;
    if (result == 0 && p->jobs.count > 0)
        result = policy_decide(&p->input, &decision);
    p->input.outage_at = decision.outage_jobs ? now : p->input.outage_at;
    ARRAY_FOREACH(action, &decision.actions)
        if (result == 0 && action->verb > POLICY_HOLD)
            result = apply(p, action, now);
    array_free(&decision.actions);
    return result;
}

/* When the GPU next did work of the kind that the job had lacked; or FOREVER. */
static usec_t next_work(const struct trace *trace, usec_t from, enum policy_reason lack)
{
    usec_t spun = from;

    ARRAY_FOREACH(spin, &trace->spins)
        if (lack == REASON_STALLED && spin->from <= from && spin->to > from)
            spun = spin->to;
    /* A spin's end is known less exactly than a segment's. */
    ARRAY_FOREACH(segment, &trace->segments)
        if (segment->busy && !(segment->low && lack == REASON_LOW_USE) &&
            segment->to > spun + (spun > from ? 2 * MINUTE : 0))
            return max64(segment->from, spun);
    return FOREVER;
}

/* What the job went on to do. */
static void judge(struct replay_job *life, usec_t until)
{
    usec_t from = life->stopped_at ? life->stopped_at : life->warned_at, resumed = FOREVER;
    int gpus = 0;

    ARRAY_FOREACH(trace, &life->traces) {
        gpus += trace->place >= 0;
        if (from && trace->place >= 0)
            resumed = min64(resumed, next_work(trace, from, life->reason));
    }
    life->resumed_at = resumed == FOREVER ? 0 : resumed;
    if (life->stopped_at)
        life->won = gpus * (min64(min64(life->end, until), resumed) - life->stopped_at);
}

int replay_run(struct replay *replay)
{
    struct playing p = {.replay = replay, .input = replay->input};
    size_t traces = 1;

    for (int i = 0; i < replay->job_count; i++)
        traces += replay->jobs[i].traces.count;

    p.shares = calloc(traces, sizeof(*p.shares));
    p.recents = calloc(traces, sizeof(*p.recents));

    int result = p.shares && p.recents ? 0 : -1;
    for (usec_t now = replay->since; result == 0 && now < replay->until; now += replay->step)
        result = step(&p, now);
    for (int i = 0; i < replay->job_count; i++)
        judge(&replay->jobs[i], replay->until);
    free(p.shares);
    free(p.recents);
    array_free(&p.running);
    array_free(&p.jobs);
    array_free(&p.waiting);
    array_free(&p.waiters);
    array_free(&p.served);
    array_free(&p.stops);
    return result;
}
