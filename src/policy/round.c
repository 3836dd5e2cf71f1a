#include <stdio.h>

#include "policy/round_parts.h"
#include "store/uptime.h"
#include "util/log.h"
#include "util/text.h"

static void note(struct round *round, const char *action, const char *reason, const char *text)
{
    journal_add(round->journal, &(struct entry){.at = round->now,
                                                .action = action,
                                                .reason = reason,
                                                .outcome = OUTCOME_DONE,
                                                .text = text});
}

/* Trouble is logged when it begins and when it ends, not in each round. */
static void note_problem(struct round *round, const char *unreadable)
{
    char problem[sizeof(struct error)], text[sizeof(problem) + 64];

    if (unreadable)
        snprintf(text, sizeof(text), "nothing is done while the queue cannot be read: %s",
                 unreadable);
    else if (round->tells && !round->host->scheduler->tell && !round->settings->notify_command[0])
        TEXT_COPY(text, "with this scheduler, only a notify_command can warn a job's owner; until "
                        "there is one, no job is stopped");
    else
        snprintf(text, sizeof(text), "%s%s",
                 *round->texts.problem.text
                     ? "a built-in text is used, because one of the site's is wrong: "
                     : "",
                 round->texts.problem.text);
    text_printable(problem, sizeof(problem), text);

    bool was_blind = DB_RUN(round->journal, "SELECT problem LIKE 'nothing%' FROM state", "");
    if (*problem && !(was_blind && unreadable) &&
        DB_RUN(round->journal, "SELECT problem != ? FROM state", "t", problem))
        log_warning("policy: %s", problem);
    if (unreadable && !was_blind)
        note(round, "brake", "queue_unreadable", problem);
    if (!unreadable && was_blind) {
        log_info("policy: the queue can be read again");
        note(round, "resume", "queue_unreadable", "the queue can be read again");
    }
    DB_RUN(round->journal, "UPDATE state SET round_us = ?, problem = ?", "it", round->now, problem);
}

static void note_outage(struct round *round)
{
    int jobs = round->decision.outage_jobs;
    bool before = DB_RUN(round->journal, "SELECT outage_jobs FROM state", "") > 0;
    char text[160];

    snprintf(text, sizeof(text),
             "%d jobs, most of those at work, turned idle together, as in an outage; no job is "
             "stopped meanwhile",
             jobs);
    if (jobs && !before) {
        log_warning("policy: %s", text);
        note(round, "brake", "outage", text);
    } else if (!jobs && before) {
        note(round, "resume", "outage",
             "the outage seems to be over; jobs may be stopped again after idle_stop - idle_warn");
    }
    if (jobs || before)
        DB_RUN(round->journal, "UPDATE state SET outage_us = ?, outage_jobs = ?", "in", round->now,
               jobs);
}

/* What this writes is on disk before any action is taken. */
static int decide(struct round *round, const gpu_statuses *gpus, struct error *err)
{
    struct policy_input input;

    if (snapshot_read_status(&round->snapshot, gpus, err) < 0)
        return -1;
    db_begin_writing(round->journal);
    note_problem(round, NULL);
    uptime_note(round->journal, clock_boot_id(), round->began, round->now);
    journal_prune(round->journal, round->now, round->settings->keep_log);
    forget_ended_jobs(round);
    records_load(round);
    if (holds_load(round, err) < 0 || snapshot_read_queue(&round->snapshot, round->marks, err) < 0)
        return -1;
    input = snapshot_input(&round->snapshot);
    if (records_complete(round, &input, err) < 0 || records_note_waits(round, &input, err) < 0)
        return -1;
    if (policy_decide(&input, &round->decision) < 0)
        return error_memory(err);
    note_outage(round);
    return make_way_find(round, err) < 0 || holds_choose(round, err) < 0
               ? -1
               : db_finish(round->journal, err);
}

/* Returns 1 if the decision's stops may follow. */
static int change_holds(struct round *round, struct error *err)
{
    struct listing after = {0};
    struct error why;
    bool failed = holds_take(round, &why) < 0;

    if (failed)
        log_warning("policy: %s", why.text);

    int result = holds_verify(round, failed ? why.text : NULL, &after, err);
    if (result > 0 && round_stops(round))
        result = make_way_check(round, round->host->scheduler->list ? &after : round->listing, err);
    listing_free(&after);
    return result < 0 ? -1 : result || !round->enforces;
}

static int act(struct round *round, struct error *err)
{
    int may_stop = change_holds(round, err);

    if (may_stop < 0 || (may_stop && idle_stop(round, err) < 0) || idle_tell(round, err) < 0)
        return -1;
    return outbox_send(round, err);
}

static struct round begin(const struct policy_host *host, const struct listing *listing, usec_t now)
{
    const struct policy_settings *settings = &host->config->policy;

    return (struct round){.host = host,
                          .settings = settings,
                          .listing = listing,
                          .now = now,
                          .began = clock_boot(),
                          .tells = settings->mode >= POLICY_MODE_WARN,
                          .enforces = settings->mode == POLICY_MODE_ENFORCE,
                          .snapshot = {.host = host, .listing = listing, .now = now}};
}

static int open_journal(struct round *round, struct error *err)
{
    if (!(round->journal = journal_open(round->host->state_dir, true, err)))
        return -1;
    if ((round->lock = journal_lock(round->journal, err)) < 0)
        store_close(round->journal);
    return round->lock;
}

static void end(struct round *round)
{
    store_close(round->journal);
    journal_unlock(round->lock);
    texts_free(&round->texts);
    snapshot_free(&round->snapshot);
    array_free(&round->decision.actions);
    array_free(&round->to_release);
    array_free(&round->to_hold);
    array_free(&round->ways);
    array_free(&round->to_forget);
    free(round->hold_text);
    free(round->marks);
}

static int64_t count_holds(struct round *round)
{
    return DB_RUN(round->journal, "SELECT count(*) FROM holds WHERE state < ?", "n", HOLD_FAILED);
}

static int release_listed(struct round *round, bool unrecorded, struct error *err)
{
    struct listing after = {0};
    struct error why;
    int count = 0;

    db_begin_writing(round->journal);
    if (holds_load(round, err) < 0 || holds_record_all(round, unrecorded, err) < 0 ||
        db_finish(round->journal, err) < 0)
        return -1;
    ARRAY_FOREACH(job, &round->to_release)
        count += listed_as_ours(*job);

    bool failed = holds_take(round, &why) < 0;
    int verified = holds_verify(round, failed ? why.text : NULL, &after, err);
    listing_free(&after);
    if (verified < 0)
        return -1;

    int64_t left = count_holds(round);
    if (left > 0)
        return error_set(err, "%lld of our holds could not be released%s%s", (long long)left,
                         failed ? ": " : "", failed ? why.text : "");
    return count;
}

/* Clears away what another mode has left. */
static int wind_down(struct round *round, struct error *err)
{
    forget_ended_jobs(round);
    if (count_holds(round) > 0)
        return release_listed(round, false, err) < 0 ? -1 : 0;
    return db_finish(round->journal, err);
}

int policy_round(const struct policy_host *host, const gpu_statuses *gpus,
                 const struct listing *listing, const char *problem, usec_t now, struct error *err)
{
    struct round round = begin(host, listing, now);
    int result = 0;

    if (round.settings->mode == POLICY_MODE_OFF && (!listing || !journal_exists(host->state_dir)))
        return 0;
    if (open_journal(&round, err) < 0)
        return -1;
    texts_load(&round.texts, round.settings->texts_dir);
    if (round.settings->mode == POLICY_MODE_OFF) {
        result = wind_down(&round, err);
    } else if (!listing) {
        db_begin_writing(round.journal);
        note_problem(&round, problem ? problem : "no reason was given");
        result = db_finish(round.journal, err);
    } else {
        result = decide(&round, gpus, err) < 0 ? -1 : act(&round, err);
    }
    end(&round);
    return result;
}

int policy_release_all(const struct policy_host *host, bool unrecorded, struct error *err)
{
    struct listing listing = {0};
    struct round round = begin(host, &listing, clock_wall());
    int result = 0;

    if (!unrecorded && !journal_exists(host->state_dir))
        return 0;
    if (open_journal(&round, err) < 0)
        return -1;

    int64_t rows =
        DB_RUN(round.journal, "SELECT count(*) FROM holds WHERE state != ?", "n", HOLD_OBSERVED);
    if (db_finish(round.journal, err) < 0)
        result = -1;
    else if (rows > 0 || unrecorded)
        result = host->scheduler->list(host->config, &listing, err) < 0
                     ? -1
                     : release_listed(&round, unrecorded, err);
    end(&round);
    listing_free(&listing);
    return result;
}
