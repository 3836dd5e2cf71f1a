/* The journal's decisions, latest first. */
#include "policy/answers.h"
#include "policy/journal.h"
#include "util/json.h"

#define CLOCKS_APART (2 * SECOND) /* the hub's and a node's */
/* A job that ends this soon after the checkpoint signal has died of it. */
#define SIGNAL_TIME (30 * SECOND)

static json_t *entry_json(struct query *row, bool sees_all)
{
    bool has_waiter = sees_all && *db_text_or_empty(row, 12);
    usec_t idle = db_int(row, 10);
    int gpus = (int)db_int(row, 9);

    return json_pack(
        "{so so so so so so so so so so so so so so so so}", "time",
        json_time_or_never(db_int(row, 0)), "action", json_text(db_text_or_empty(row, 1)), "reason",
        json_text(db_text_or_empty(row, 2)), "outcome", json_text(db_text_or_empty(row, 3)),
        "scheduler", json_text(db_text_or_empty(row, 4)), "scope",
        json_text(db_text_or_empty(row, 5)), "id", json_text(db_text_or_empty(row, 6)), "alias",
        json_text(db_text_or_empty(row, 7)), "user", json_text(db_text_or_empty(row, 8)), "gpus",
        json_count(gpus, 0), "idle_seconds", json_seconds(idle, idle > 0), "deadline",
        json_time_or_never(db_int(row, 11)), "waiting_id",
        json_text(has_waiter ? db_text_or_empty(row, 12) : NULL), "waiting_user",
        json_text(has_waiter ? db_text_or_empty(row, 13) : NULL), "text",
        /* A scheduler's complaint can quote anyone's job. */
        json_text(sees_all || *db_text_or_empty(row, 8) ? db_text_or_empty(row, 14) : NULL),
        "error", json_text(sees_all ? db_text_or_empty(row, 15) : NULL));
}

static json_t *entries_json(struct store *journal, const struct log_filter *filter)
{
    json_t *entries = json_array();
    struct query *row = db_query(
        journal,
        "SELECT at_us, action, reason, outcome, scheduler, scope, id, alias, user, gpus, idle_us, "
        "deadline_us, waiter_id, waiter_user, text, error FROM log "
        "WHERE at_us >= ?1 AND at_us < ?2 AND (?3 = '' OR ?3 IN (id, alias)) "
        "AND (?4 = '' OR user = ?4) AND (?5 = '' OR instr(',' || ?5 || ',', ',' || action || ',')) "
        "AND (?6 = '' OR user IN (?6, ?7, '')) ORDER BY key DESC LIMIT ?8",
        "iittttti", filter->window.since, filter->window.until, filter->id, filter->user,
        filter->actions, filter->only.name, filter->only.number, filter->limit);

    while (entries && db_row(journal, row))
        array_add(&entries, entry_json(row, !filter->only.name));
    return entries;
}

json_t *policy_log(const struct policy_books *books, const struct log_filter *filter,
                   struct error *err)
{
    static const char *const modes[] = {"off", "observe", "warn", "enforce"};
    const struct policy_settings *settings = &books->config->policy;
    struct store *journal = journal_open(books->state_dir, false, err);
    json_t *answer = NULL;

    if (!journal)
        return NULL;

    json_t *entries = entries_json(journal, filter);
    json_int_t holds =
        DB_RUN(journal, "SELECT count(*) FROM holds WHERE state < ?", "n", HOLD_FAILED);
    struct query *state = db_query(journal, "SELECT round_us, problem FROM state", "");
    if (db_row(journal, state))
        answer = json_pack("{ss so so so sI sO}", "mode", modes[settings->mode], "scheduler",
                           json_text(books->is_node ? "leases" : settings->scheduler), "last_round",
                           json_time_or_never(db_int(state, 0)), "problem",
                           json_text(filter->only.name ? NULL : db_text_or_empty(state, 1)),
                           "holds", holds, "entries", entries);
    json_or_error(answer, err);
    if (db_finish(journal, err) < 0) {
        json_decref(answer);
        answer = NULL;
    }
    json_decref(entries);
    store_close(journal);
    return answer;
}

bool policy_has_stopped(struct store *journal, const struct job *job)
{
    return DB_RUN(journal,
                  "SELECT count(*) FROM log WHERE action IN ('stop', 'signal') AND "
                  "at_us BETWEEN ? AND ? AND (action = 'stop' OR at_us > ?) AND "
                  "outcome = '" OUTCOME_DONE "' AND scheduler = ? AND scope = ? AND id = ?",
                  "iiittt", job->start_wall, job->end_wall + CLOCKS_APART,
                  job->end_wall - SIGNAL_TIME, job->label.scheduler, job->label.scope,
                  job->label.id) > 0;
}
