/* What some settings would have done in the stored history. */
#include "policy/history.h"
#include "util/json.h"

/* Decisions are spaced more widely than [policy] interval if they would be more than this, or would
 * look at more jobs in all. */
#define MOST_STEPS  200000
#define MOST_LOOKS  20000000
#define MOST_LISTED 10000

static int by_start(const void *left, const void *right)
{
    const struct replay_job *a = left, *b = right;

    return a->start != b->start ? (a->start < b->start ? -1 : 1) : a->label - b->label;
}

static usec_t choose_step(const struct history *history, struct window window)
{
    double lives = 0;

    ARRAY_FOREACH(job, &history->jobs)
        lives += (double)max64(min64(job->end, window.until) - max64(job->start, window.since), 0);
    ARRAY_FOREACH(wait, &history->waits)
        lives += wait->jobs *
                 (double)max64(min64(wait->to, window.until) - max64(wait->from, window.since), 0);

    usec_t least = max64((window.until - window.since) / MOST_STEPS, (usec_t)(lives / MOST_LOOKS));
    return max64(history->books->config->policy.interval, least);
}

static json_t *job_json(const struct history *history, const struct replay_job *job)
{
    json_t *row = json_copy(json_array_get(history->labels, (size_t)job->label));
    int gpus = 0;

    ARRAY_FOREACH(trace, &job->traces)
        gpus += trace->place >= 0;

    json_t *results = json_pack(
        "{si ss so si so so so so so}", "gpus", gpus, "reason",
        job->reason ? policy_reason_name(job->reason) : "idle", "advised",
        json_time_or_never(job->advised_at), "warnings", job->warnings, "warned",
        json_time_or_never(job->warned_at), "stopped", json_time_or_never(job->stopped_at),
        "idle_seconds", json_seconds(job->idle, job->warnings > 0), "won_back_seconds",
        json_seconds(job->won, job->stopped_at), "resumed", json_time_or_never(job->resumed_at));
    if (json_object_update(row, results) < 0) {
        json_decref(row);
        row = NULL;
    }
    json_decref(results);
    return row;
}

static int rank_of(const struct replay_job *job)
{
    return job->stopped_at ? 3 : job->warnings > 0 ? 2 : job->advised_at != 0;
}

/* Where not all can be listed, the stopped ones are. */
static json_t *jobs_json(const struct history *history)
{
    json_t *jobs = json_array();

    for (int rank = 3; rank > 0; rank--)
        ARRAY_FOREACH(job, &history->jobs)
            if (rank_of(job) == rank && json_array_size(jobs) < MOST_LISTED)
                array_add(&jobs, job_json(history, job));
    return jobs;
}

static json_t *answer_json(const struct history *history, const struct replay *replay, bool assumed)
{
    const struct policy_settings *settings = &history->books->config->policy;
    int advised = 0, warned = 0, stopped = 0, warned_resumed = 0, stopped_resumed = 0;
    usec_t won = 0;

    ARRAY_FOREACH(job, &history->jobs) {
        advised += job->advised_at != 0;
        warned += job->warnings > 0;
        stopped += job->stopped_at != 0;
        warned_resumed += job->resumed_at || job->warnings > 1;
        stopped_resumed += job->stopped_at && job->resumed_at;
        won += job->won;
    }
    return json_pack("{so so so so so sb so si si si si si so so}", "since",
                     json_time_or_never(replay->since), "until", json_time_or_never(replay->until),
                     "step_seconds", json_seconds(replay->step, true), "idle_warn_seconds",
                     json_seconds(settings->idle_warn, true), "idle_stop_seconds",
                     json_seconds(settings->idle_stop, settings->idle_stop != FOREVER),
                     "assume_waiting", assumed, "waiting_seconds",
                     json_seconds(min64(replay->waited, replay->until - replay->since), true),
                     "advised", advised, "warned", warned, "warned_and_resumed", warned_resumed,
                     "stopped", stopped, "stopped_and_resumed", stopped_resumed, "won_back_seconds",
                     json_seconds(won, true), "jobs", jobs_json(history));
}

static json_t *play(struct history *history, bool assumed, struct error *err)
{
    struct window window = history->window;

    for (size_t i = 0; i < history->jobs.count; i++)
        history->jobs.at[i].label = (int)i;
    if (history->jobs.count > 0) {
        qsort(history->jobs.at, history->jobs.count, sizeof(struct replay_job), by_start);
        window.since = min64(max64(window.since, history->jobs.at[0].start), window.until);
    }

    struct replay replay = {.input = {.settings = &history->books->config->policy,
                                      .sections = &history->books->config->sections,
                                      .users = history->users,
                                      .places = history->places.at,
                                      .place_count = (int)history->places.count,
                                      .reaches = history->reaches.at,
                                      .reach_count = (int)history->reaches.count},
                            .jobs = history->jobs.at,
                            .job_count = (int)history->jobs.count,
                            .waits = history->waits.at,
                            .wait_count = (int)history->waits.count,
                            .ever_new = assumed,
                            .stalled_after = history->books->config->verdict.stalled_after,
                            .since = window.since,
                            .until = window.until,
                            .step = choose_step(history, window)};
    return json_or_error(replay_run(&replay) == 0 ? answer_json(history, &replay, assumed) : NULL,
                         err);
}

json_t *policy_replay(const struct policy_books *books, struct window window, bool assume_waiters,
                      struct error *err)
{
    const struct config *config = books->config;
    usec_t now = clock_wall();
    usec_t kept = books->is_node ? config->node.keep_minutes : config->hub.keep_minutes;
    struct history history = {
        .books = books,
        .window = {max64(window.since, now - min64(kept, now)), min64(window.until, now)},
        .lookback = sections_idle_times(config).longest};
    json_t *answer = NULL;

    history.window.since = min64(history.window.since, history.window.until);
    if (history_read_jobs(&history, err) == 0 &&
        (assume_waiters ? history_assume_waits : history_read_waits)(&history, err) == 0)
        answer = play(&history, assume_waiters, err);
    history_free(&history);
    return answer;
}
