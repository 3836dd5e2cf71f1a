/* One job, and lists of them. */
#include <stdio.h>

#include "api/job_now.h"
#include "api/queries.h"
#include "core/findings.h"
#include "core/verdict.h"
#include "policy/answers.h"
#include "policy/journal.h"
#include "util/json.h"
#include "util/text.h"

struct listing {
    const struct source *source;
    json_t *jobs;
    bool timelines, only_wasteful;
    int64_t room, last_place;
    struct job_label last_label;
    struct store *journal; /* once it has been needed */
};

/* A node sees only that the scheduler has ended a job. That the hub asked for it is in the journal.
 */
static void note_stop(struct listing *listing, struct job *job)
{
    const struct source *source = listing->source;

    if (!store_is_hub(source->store) || job->end == FOREVER ||
        !job_is(job, source->config->policy.scheduler))
        return;
    if (!listing->journal)
        listing->journal =
            journal_open(policy_books_of(source->config, false, NULL).state_dir, false, NULL);
    if (listing->journal && policy_has_stopped(listing->journal, job))
        job->label.end_reason = END_POLICY;
}

static int add_job(const struct stored_job *stored, void *arg)
{
    struct listing *listing = arg;

    if (listing->room-- <= 0)
        return 0;
    listing->last_place = stored->place;
    listing->last_label = stored->whole.job->label;
    note_stop(listing, stored->whole.job);
    return json_array_append_new(listing->jobs,
                                 job_json(listing->source, stored, listing->timelines));
}

static bool review_job(struct whole *whole, const void *arg)
{
    const struct listing *listing = arg;

    job_now_mark(listing->source, whole);
    return !listing->only_wasteful || job_now_waste(listing->source, whole);
}

static int list_jobs(struct listing *listing, struct job_filter *filter, struct error *err)
{
    filter->review = review_job;
    filter->review_arg = listing;

    int found = store_each_job(listing->source->store, filter, add_job, listing, err);

    store_close(listing->journal);
    return found;
}

/* What else is on record under the id by which the job was asked for, and under its array's. */
static int add_relatives(const struct listing *listing, const struct job_filter *filter,
                         json_t *job, struct error *err)
{
    struct store *store = listing->source->store;
    const struct job_label *label = &listing->last_label;
    int64_t runs =
        store_count_other_runs(store, listing->last_place, filter->id, filter->only, err);
    int64_t tasks = label->array[0] && runs >= 0 ? store_count_tasks(store, label, err) : 0;

    if (runs < 0 || tasks < 0)
        return -1;
    return json_object_set_new(job, "other_runs", json_integer(runs)) < 0 ||
                   json_object_set_new(job, "array_tasks", json_count(tasks, 0)) < 0
               ? error_memory(err)
               : 0;
}

int query_job(const struct source *source, struct job_filter filter, json_t **answer,
              struct error *err)
{
    struct audience audience;
    int status = query_audience(source, NULL, &audience, err);

    if (status != 200)
        return status;
    filter.only = audience.only;
    filter.outsiders = true;
    filter.limit = 1;
    filter.thresholds = &source->config->verdict;

    struct listing listing = {source, json_array(), true, .room = 1};
    int found = list_jobs(&listing, &filter, err);
    if (found > 0 && filter.id &&
        add_relatives(&listing, &filter, json_array_get(listing.jobs, 0), err) < 0)
        found = -1;
    *answer = found > 0 ? json_incref(json_array_get(listing.jobs, 0)) : NULL;
    json_decref(listing.jobs);
    return found < 0    ? 500
           : found == 0 ? query_explain_absence(source, &filter, "job", answer, err)
                        : 200;
}

static int read_verdicts(const char *list, unsigned *verdicts, struct error *err)
{
    char names[160] = "";

    for (enum verdict verdict = 0; verdict < VERDICTS; verdict++)
        text_append(names, sizeof(names), "%s%s", verdict ? ", " : "", verdict_name(verdict));
    for (const char *next = list; next; next = *next ? next + 1 : NULL) {
        char name[32];

        snprintf(name, sizeof(name), "%.*s", (int)strcspn(next, ","), next);
        next += strcspn(next, ",");
        if (!text_equal(verdict_name(verdict_parse(name)), name))
            return error_set(err, "verdict: '%s' is not one of %s", name, names);
        *verdicts |= 1u << verdict_parse(name);
    }
    return 0;
}

static int read_filter(const struct evkeyvalq *parameters, struct job_filter *filter,
                       bool *timelines, struct error *err)
{
    const char *findings = parameters_text(parameters, "finding"),
               *sort = parameters_text(parameters, "sort");
    struct window window;

    if (parameters_flag(parameters, "timelines", timelines, err) < 0)
        return -1;
    *filter = (struct job_filter){
        .id = parameters_text(parameters, "id"),
        .user = parameters_text(parameters, "user"),
        .account = parameters_text(parameters, "account"),
        .name = parameters_text(parameters, "name"),
        .partition = parameters_text(parameters, "partition"),
        .array = parameters_text(parameters, "array"),
        .node = parameters_text(parameters, "node"),
        .scope = parameters_text(parameters, "scope"),
        .limit = *timelines ? TIMELINES_PAGE_LIMIT : JOBS_PAGE_LIMIT,
    };
    if (parameters_window(parameters, &window, err) < 0 ||
        parameters_flag(parameters, "running", &filter->running, err) < 0 ||
        parameters_flag(parameters, "outsiders", &filter->outsiders, err) < 0 ||
        parameters_duration(parameters, "idle", &filter->idle, err) < 0 ||
        read_verdicts(parameters_text(parameters, "verdict"), &filter->verdicts, err) < 0 ||
        parameters_integer(parameters, "limit", 1, filter->limit, &filter->limit, err) < 0 ||
        parameters_integer(parameters, "before", 1, INT64_MAX, &filter->before, err) < 0)
        return -1;
    if (findings && findings_parse_kinds(findings, &filter->findings, err) < 0)
        return error_set(err, "finding: %s", err->text);
    if (sort && store_parse_order(sort, &filter->order, err) < 0)
        return error_set(err, "sort: %s", err->text);
    filter->since = window.since;
    filter->until = window.until;
    return 0;
}

int query_jobs(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
               struct error *err)
{
    struct listing listing = {.source = source};
    struct audience audience;
    struct job_filter filter;
    bool elsewhere = false;

    if (read_filter(parameters, &filter, &listing.timelines, err) < 0 ||
        parameters_flag(parameters, "wasteful", &listing.only_wasteful, err) < 0)
        return 400;
    filter.running |= listing.only_wasteful;

    int status = query_audience(source, filter.user, &audience, err);
    if (status != 200)
        return status;
    if (!source->viewer->sees_all) {
        filter.only = audience.only;
        filter.user = NULL;
    }
    if (filter.node && !store_is_hub(source->store)) {
        elsewhere = !text_equal(filter.node, source->node);
        filter.node = NULL;
    }
    filter.thresholds = &source->config->verdict;
    filter.order.config = source->config;
    listing.jobs = json_array();
    listing.room = filter.limit++; /* one more, to learn whether there is another page */

    int found = elsewhere ? 0 : list_jobs(&listing, &filter, err);
    struct object object = object_new();
    object_set(&object, "jobs", listing.jobs);
    object_set(&object, "next_before",
               json_count(found == filter.limit ? listing.last_place : 0, 0));
    object.failed |= found < 0;
    *answer = object_done(&object);
    if (!*answer && found >= 0)
        error_memory(err);
    return *answer ? 200 : 500;
}
