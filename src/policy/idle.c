/* What is said and done to running jobs. */
#include <stdio.h>

#include "policy/round_parts.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_TOLD 200 /* in one transaction */
/* No job is stopped on a decision that is older than this. */
#define DECISION_LIFE MINUTE

/* Returns 1, with the reason, if the job has no output that its owner can read. */
static int tell(const struct round *round, int job, const char *prefix, const char *text,
                struct error *err)
{
    const struct policy_host *host = round->host;
    const struct listed_job *listed = round->snapshot.subjects.at[job].listed;
    char line[TEXT_FILE_LIMIT];

    snprintf(line, sizeof(line), "%s%s", prefix, text);
    if (listed && host->scheduler->tell)
        return host->scheduler->tell(host->config, listed, line, err);
    error_set(err, "it has no output file or terminal");
    return 1;
}

static void post(struct round *round, int job, const char *kind, int64_t key, const char *text)
{
    if (round->settings->notify_command[0])
        outbox_add(round->journal, round->now, round->snapshot.subjects.at[job].user, kind, key,
                   text);
}

static int signal_or_stop(const struct round *round, const struct policy_action *action,
                          const char *text, struct error *err)
{
    const struct scheduler *scheduler = round->host->scheduler;
    const struct listed_job *job = round->snapshot.subjects.at[action->job].listed;

    tell(round, action->job, action->verb == POLICY_STOP ? STOP_PREFIX : TOLD_PREFIX, text, NULL);
    if (action->verb == POLICY_STOP)
        return scheduler->stop(round->host->config, job,
                               policy_way_to_stop(round->settings, scheduler), text, err);
    if (!scheduler->signal)
        return error_set(err, "%s has no way to signal a job", scheduler->name);
    return scheduler->signal(round->host->config, job, round->settings->checkpoint_signal, err);
}

/* Returns the entry; 0 if a snooze has come in since the decision. */
static int64_t record_stop(struct round *round, const struct policy_action *action,
                           const char *text)
{
    struct policy_past *past = &round->snapshot.jobs.at[action->job].past;
    struct entry entry =
        records_entry(round, action, round->enforces ? OUTCOME_BEGUN : OUTCOME_OBSERVED, text);

    if (records_snoozed_until(round, action->job) > entry.at)
        return 0;
    /* The entry itself is what its waiter is remembered by. */
    entry.counts = policy_remember(action, entry.at, past, NULL);

    if (round->enforces && action->verb == POLICY_STOP)
        make_way_expect_requeued(round, action);

    int64_t number = journal_add(round->journal, &entry);
    round->snapshot.subjects.at[action->job].record.doubtful_stop = round->enforces ? number : 0;
    if (round->enforces)
        results_watch(round, action->job, number);
    records_save(round, action->job);
    return number;
}

/* Returns 1 if it was done, or would have been. */
static int stop(struct round *round, const struct policy_action *action, const char *text,
                struct error *err)
{
    struct subject *subject = &round->snapshot.subjects.at[action->job];
    struct error why = {""};

    db_begin_writing(round->journal);

    int64_t entry = record_stop(round, action, text);
    if (db_finish(round->journal, err) < 0)
        return -1;
    if (!entry)
        return 0;
    log_info("policy%s: %s's %s", round->enforces ? "" : ", if enforced", subject->user, text);
    if (!round->enforces)
        return 1;

    bool done = signal_or_stop(round, action, text, &why) == 0;
    db_begin_writing(round->journal);
    journal_settle(round->journal, entry, done ? OUTCOME_DONE : OUTCOME_FAILED,
                   done ? "" : why.text);
    if (done) {
        subject->record.doubtful_stop = 0;
        post(round, action->job, policy_verb_name(action->verb), 0, text);
    } else {
        log_warning("policy: cannot %s job %s: %s", policy_verb_name(action->verb), subject->id,
                    why.text);
    }
    /* A job that could not be asked to save its work is not stopped without that. */
    if (!done && action->verb == POLICY_SIGNAL) {
        round->snapshot.jobs.at[action->job].past.signalled_at = subject->record.doubtful_stop = 0;
        round->snapshot.jobs.at[action->job].past.left_until = round->now + HOUR;
    }
    records_save(round, action->job);
    return db_finish(round->journal, err) < 0 ? -1 : done;
}

/* A warning that went only to the job's output must still be there. If it is not, it is logged as
 * failed, and the next round gives it again. */
static int check_warning(struct round *round, int job, struct error *err)
{
    const struct policy_host *host = round->host;
    struct subject *subject = &round->snapshot.subjects.at[job];
    struct error why = {"the log no longer has the warning"};
    char line[TEXT_FILE_LIMIT] = "";
    int64_t entry = 0;

    if (subject->record.arrival != ARRIVED || !host->scheduler->read_back)
        return 0;

    struct query *row =
        db_query(round->journal,
                 "SELECT key, text FROM log WHERE action = 'warn' AND id = ? AND scope = ? AND "
                 "scheduler = ? AND text != '' ORDER BY at_us DESC LIMIT 1",
                 "ttt", subject->id, subject->scope, subject->scheduler);
    while (db_row(round->journal, row)) {
        entry = db_int(row, 0);
        snprintf(line, sizeof(line), TOLD_PREFIX "%s", db_text_or_empty(row, 1));
    }
    if (db_finish(round->journal, err) < 0)
        return -1;
    if (entry && host->scheduler->read_back(host->config, subject->listed, line, &why) == 0)
        return 0;
    log_info("policy: job %s is not stopped, and will be warned again: %s", subject->id, why.text);
    db_begin_writing(round->journal);
    journal_settle(round->journal, entry, OUTCOME_FAILED, why.text);
    subject->record.arrival = NOT_ARRIVED;
    round->snapshot.jobs.at[job].past.warned_at = 0;
    records_save(round, job);
    return db_finish(round->journal, err);
}

/* The decision takes the GPUs of such a job to be coming free, and they may not be. */
static bool has_doubtful_stop(const struct round *round)
{
    ARRAY_FOREACH(subject, &round->snapshot.subjects)
        if (subject->record.doubtful_stop && subject->listed)
            return true;
    return false;
}

/* One waiter may count on the spare GPUs of another's stop. So whatever spares one job spares those
 * that are left, until the next round has decided again. */
int idle_stop(struct round *round, struct error *err)
{
    bool spared = has_doubtful_stop(round);

    ARRAY_FOREACH(action, &round->decision.actions) {
        if (!round->enforces || !action_stops(action))
            continue;
        if (clock_boot() - round->began <= DECISION_LIFE &&
            check_warning(round, action->job, err) < 0)
            return -1;
        spared |= round->snapshot.subjects.at[action->job].record.arrival == NOT_ARRIVED;
    }
    ARRAY_FOREACH(action, &round->decision.actions) {
        if (!action_stops(action) || spared || clock_boot() - round->began > DECISION_LIFE)
            continue;

        usec_t grace = round->snapshot.jobs.at[action->job].settings->checkpoint_grace;
        char *text = action->verb == POLICY_STOP
                         ? wording_make(round, action->job, TEXT_STOPPED, action->idle, round->now)
                         : wording_make(round, action->job, TEXT_CHECKPOINT, action->idle,
                                        round->now + grace);
        int result = text ? stop(round, action, text, err) : error_memory(err);
        free(text);
        if (result < 0)
            return -1;
        spared = result == 0;
    }
    return 0;
}

static const char *why_spared(enum policy_reason reason)
{
    switch (reason) {
    case REASON_EXEMPT:
        return "it is idle, but the site has exempted it";
    case REASON_SNOOZED:
        return "its deadline has passed, but it has been given more time (snoozed)";
    case REASON_LOADING:
        return "its deadline has passed, but its CPUs are busy, so it may still be loading data";
    case REASON_UNSTOPPABLE:
        return "it is still idle, but it cannot be stopped now";
    case REASON_UNTOLD:
        return "it is still idle, but no warning could reach its owner";
    case REASON_WORKED:
        return "it has done enough work, so its warning no longer applies";
    case REASON_HOURLY_LIMIT:
        return "its deadline has passed, but max_stops_per_hour has been reached";
    case REASON_OUTAGE:
        return "its deadline has passed, but many jobs became idle together, so there may be an "
               "outage";
    case REASON_NO_HELP:
        return "its deadline has passed, but stops are paused, because an earlier one did not help";
    default:
        return "its deadline has passed, but no other user's job is sure to start on its GPUs";
    }
}

static enum text_name text_of_advice(const struct round *round, const struct policy_action *action)
{
    if (round->snapshot.jobs.at[action->job].outsider)
        return TEXT_WASTEFUL_OUTSIDER;
    switch (action->reason) {
    case REASON_PARTLY_USED:
        return TEXT_PARTLY_USED;
    case REASON_CPU_BUSY:
        return TEXT_CPU_BUSY;
    case REASON_LOW_USE:
        return TEXT_LOW_USE;
    case REASON_STALLED:
        return TEXT_STALLED;
    default:
        return TEXT_UNKNOWN;
    }
}

struct note {
    const struct policy_action *action;
    int64_t entry;
    char *text;
    int result; /* of tell() */
    struct error why;
};

static int record_note(struct round *round, struct note *note)
{
    const struct policy_action *action = note->action;
    struct policy_past *past = &round->snapshot.jobs.at[action->job].past;
    struct record *record = &round->snapshot.subjects.at[action->job].record;
    bool warns = action->verb == POLICY_WARN;

    if (warns) {
        const char *user = round->snapshot.subjects.at[action->job].user;

        record->arrival = round->tells ? NOT_ARRIVED : ARRIVED;
        record->mailing = round->tells && round->settings->notify_command[0];
        note->text = wording_warn(round, action->job, action->idle,
                                  record->mailing ? outbox_next_time(round, user) : 0);
    } else {
        note->text =
            wording_make(round, action->job, text_of_advice(round, action), action->idle, 0);
        policy_remember(action, round->now, past, NULL);
    }

    struct entry entry =
        records_entry(round, action, round->tells ? OUTCOME_BEGUN : OUTCOME_OBSERVED, note->text);
    entry.deadline = warns ? record->deadline : 0;
    note->entry = journal_add(round->journal, &entry);
    records_save(round, action->job);
    if (round->tells)
        post(round, action->job, entry.action, warns ? record->key : 0, note->text);
    return note->text ? 0 : -1;
}

static void settle_note(struct round *round, const struct note *note)
{
    int job = note->action->job;
    struct record *record = &round->snapshot.subjects.at[job].record;
    bool no_way = note->result > 0 && !round->settings->notify_command[0];
    bool failed = no_way || note->result < 0;
    struct error failure = {""};

    if (failed)
        error_set(&failure, "%s%s", no_way ? "there is no notify_command, and " : "",
                  note->why.text);
    journal_settle(round->journal, note->entry, failed ? OUTCOME_FAILED : OUTCOME_DONE,
                   failure.text);
    if (note->result < 0)
        log_warning("policy: cannot write to job %s: %s", round->snapshot.subjects.at[job].id,
                    note->why.text);
    if (note->action->verb != POLICY_WARN)
        return;
    record->arrival = note->result == 0 ? ARRIVED : no_way ? CANNOT_ARRIVE : NOT_ARRIVED;
    records_save(round, job);
}

static int tell_some(struct round *round, struct note *notes, size_t count, struct error *err)
{
    usec_t give_up = clock_boot() + PART_TIME;
    bool whole = true;

    db_begin_writing(round->journal);
    for (size_t i = 0; i < count; i++)
        whole &= record_note(round, &notes[i]) == 0;

    int result = whole ? db_finish(round->journal, err) : error_memory(err);
    for (struct note *t = notes; result == 0 && round->tells && t < notes + count; t++)
        t->result = clock_boot() < give_up
                        ? tell(round, t->action->job, TOLD_PREFIX, t->text, &t->why)
                        : error_set(&t->why, "the scheduler is too slow");
    if (result == 0 && round->tells) {
        db_begin_writing(round->journal);
        for (size_t i = 0; i < count; i++)
            settle_note(round, &notes[i]);
        result = db_finish(round->journal, err);
    }
    for (size_t i = 0; i < count; i++)
        free(notes[i].text);
    return result;
}

int idle_tell(struct round *round, struct error *err)
{
    struct note *notes = calloc(MOST_TOLD, sizeof(*notes));
    usec_t give_up = clock_boot() + PART_TIME;
    int result = notes ? 0 : error_memory(err);
    size_t count = 0;

    ARRAY_FOREACH(action, &round->decision.actions) {
        if (result < 0 || (action->verb != POLICY_WARN && action->verb != POLICY_ADVISE) ||
            clock_boot() > give_up)
            continue;
        notes[count++] = (struct note){.action = action};
        if (count == MOST_TOLD) {
            result = tell_some(round, notes, count, err);
            count = 0;
        }
    }
    if (result == 0 && count > 0)
        result = tell_some(round, notes, count, err);
    free(notes);
    if (result < 0)
        return -1;

    db_begin_writing(round->journal);
    ARRAY_FOREACH(action, &round->decision.actions) {
        if (action->verb != POLICY_SPARE)
            continue;

        struct entry entry = records_entry(round, action, OUTCOME_DONE, why_spared(action->reason));
        journal_add(round->journal, &entry);
        policy_remember(action, entry.at, &round->snapshot.jobs.at[action->job].past, NULL);
        records_save(round, action->job);
    }
    return db_finish(round->journal, err);
}
