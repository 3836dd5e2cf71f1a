/* An owner's request for time. */
#include <stdio.h>

#include "policy/answers.h"
#include "policy/journal.h"
#include "policy/snapshot.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_SNOOZES 100       /* of one run */
#define BUDGET_TIME  (7 * DAY) /* over which max_snooze_per_user is counted */

struct found {
    const struct job_label *own, *others; /* of that id: one that the caller may snooze, and not */
    bool several;
    usec_t start;
    struct rules rules;
    const struct policy_settings *settings; /* of `own` */
};

static bool is_owner(const struct job_label *label, const struct snooze *snooze)
{
    /* A scheduler may run a job under a slot's account, and then only the name is its owner's. */
    return (label->uid != UNKNOWN && label->uid == snooze->uid) ||
           (*snooze->name && text_equal(label->user, snooze->name));
}

static int consider(struct found *found, const struct config *config, const char *model,
                    const struct tenant_status *tenant, const struct snooze *snooze)
{
    const struct job_label *label = &tenant->label;

    if ((!text_equal(label->id, snooze->id) && !text_equal(label->alias, snooze->id)) ||
        (*snooze->scope && !text_equal(label->scope, snooze->scope)))
        return 0;
    if (!snooze->admin && !is_owner(label, snooze)) {
        found->others = label;
        return 0;
    }
    found->several |= found->own && !text_equal(found->own->scope, label->scope);
    found->own = label;
    found->start = min64(found->start, tenant->start);
    return rules_take_model(&found->rules, config, waste_match(label, NULL), model,
                            &found->settings);
}

static int find(const struct policy_books *books, const node_statuses *nodes,
                const struct snooze *snooze, struct found *found, struct error *err)
{
    ARRAY_FOREACH(node, nodes)
        ARRAY_FOREACH(gpu, &(*node)->gpus)
            ARRAY_FOREACH(tenant, &gpu->tenants)
                if (consider(found, books->config, gpu->name, tenant, snooze) < 0)
                    return error_status(err, 503, "out of memory");
    if (!found->own && found->others && snooze->sees_all)
        return error_status(err, 403, "permission denied: job %s is %s's", snooze->id,
                            found->others->user);
    if (!found->own)
        return error_status(
            err, 404, "no job '%s'%s is running on a GPU; `gputally jobs --running` lists them",
            snooze->id, snooze->sees_all ? "" : " of yours");
    if (found->several)
        return error_status(
            err, 400, "several running jobs are called %s; say which with --cluster", snooze->id);
    if (policy_governs(books->config, books->is_node, found->own->scheduler))
        return 200;
    if (books->is_node)
        return error_status(err, 409,
                            "only the hub can snooze job %s: give --hub, or ask your admin to run "
                            "`gputally setup node` here",
                            snooze->id);
    return error_status(err, 409,
                        "the hub has no policy for job %s; for a lease, give --local on its node",
                        snooze->id);
}

/* What a user has had lately, and since when. What an admin has given to others does not count. */
#define HAD_BY_USER                                                                                \
    "SELECT sum(total_us), min(at_us) FROM log JOIN snoozes USING (scheduler, scope, id) WHERE "   \
    "action = 'snooze' AND at_us > ? AND reason = 'by_owner' AND user = ? AND "                    \
    "until_us = deadline_us"
#define OF_RUN "FROM snoozes WHERE id = ? AND scheduler = ? AND scope = ? AND start_us >= ?"

usec_t policy_snooze_left(struct store *journal, const struct policy_settings *settings,
                          const struct subject *job, usec_t now)
{
    usec_t by_run = DB_RUN(journal, "SELECT sum(total_us) " OF_RUN, "ttti", job->id, job->scheduler,
                           job->scope, job->start - SECOND);
    usec_t by_user = DB_RUN(journal, HAD_BY_USER, "it", now - BUDGET_TIME, job->user);

    return max64(min64(settings->max_snooze - by_run, settings->max_snooze_per_user - by_user), 0);
}

/* Sets what the owner may still ask for, over all of their jobs. */
static int check_budget(struct store *journal, usec_t most, const char *user, usec_t length,
                        usec_t now, usec_t *left, struct error *err)
{
    struct query *row = db_query(journal, HAD_BY_USER, "it", now - BUDGET_TIME, user);

    if (!db_row(journal, row))
        return 503;
    *left = max64(most - db_int(row, 0), 0);
    if (length <= *left)
        return 200;
    error_set(err, "a user can snooze their jobs for %s in 7 days, and you have %s of that left",
              duration_format(most).text, duration_format(*left).text);
    if (db_int(row, 0) > 0)
        text_append(err->text, sizeof(err->text), ", and more from %s",
                    time_format_local(db_int(row, 1) + BUDGET_TIME).text);
    return error_status(err, 400, "%s; an administrator can give more", err->text);
}

static int grant(struct store *journal, const struct policy_books *books, const struct found *found,
                 const struct snooze *snooze, usec_t now, json_t **answer, struct error *err)
{
    struct entry entry = {.at = now,
                          .action = "snooze",
                          .reason = is_owner(found->own, snooze) ? "by_owner" : "by_admin",
                          .outcome = OUTCOME_DONE,
                          .scheduler = found->own->scheduler,
                          .scope = found->own->scope,
                          .id = found->own->id,
                          .alias = found->own->alias,
                          .user = found->own->user};
    char text[SNOOZE_REASON_SIZE + 64];
    struct query *row =
        db_query(journal, "SELECT max(until_us), sum(total_us), count(*) " OF_RUN, "ttti", entry.id,
                 entry.scheduler, entry.scope, found->start - SECOND);

    if (!db_row(journal, row))
        return 503;

    usec_t most = found->settings->max_snooze, left = most - db_int(row, 1), budget = FOREVER;
    if (most == 0)
        return error_status(err, 400, "this site does not allow snoozes%s; ask an administrator",
                            books->config->policy.max_snooze ? " to such a job" : "");
    if (snooze->length > left)
        return error_status(err, 400, "a job can be snoozed for %s in all, so %s can have %s more",
                            duration_format(most).text, snooze->id,
                            duration_format(max64(left, 0)).text);
    if (db_int(row, 2) >= MOST_SNOOZES)
        return error_status(err, 400, "a job can be snoozed at most %d times", MOST_SNOOZES);
    entry.deadline = max64(db_int(row, 0), now) + snooze->length;

    int status = snooze->admin ? 200
                               : check_budget(journal, found->settings->max_snooze_per_user,
                                              entry.user, snooze->length, now, &budget, err);
    if (status != 200)
        return status;
    snprintf(text, sizeof(text), "snoozed for %s by uid %lld: %s",
             duration_format(snooze->length).text, (long long)snooze->uid, snooze->reason);
    entry.text = text;
    journal_add(journal, &entry);
    DB_RUN(journal, "INSERT INTO snoozes VALUES (?, ?, ?, ?, ?, ?)", "tttiii", entry.scheduler,
           entry.scope, entry.id, found->start, entry.deadline, snooze->length);
    *answer =
        json_pack("{so so so so so}", "id", json_text(entry.id), "scope", json_text(entry.scope),
                  "user", json_text(entry.user), "until", json_time_or_never(entry.deadline),
                  "left_seconds", json_seconds(min64(left, budget) - snooze->length, true));
    return json_or_error(*answer, err) ? 200 : 503;
}

static int record(const struct policy_books *books, const struct found *found,
                  const struct snooze *snooze, usec_t now, json_t **answer, struct error *err)
{
    struct store *journal = journal_open(books->state_dir, true, err);

    if (!journal)
        return 503;
    db_begin_writing(journal);

    int result = grant(journal, books, found, snooze, now, answer, err);
    if (db_finish(journal, err) < 0) {
        json_decref(*answer);
        *answer = NULL;
        result = 503;
    }
    store_close(journal);
    return result;
}

int policy_snooze(const struct policy_books *books, const node_statuses *nodes,
                  const struct snooze *snooze, usec_t now, json_t **answer, struct error *err)
{
    struct found found = {.start = FOREVER};
    int result;

    *answer = NULL;
    if (!*snooze->id || strlen(snooze->id) >= JOB_TEXT_SIZE || !text_is_printable(snooze->id))
        return error_status(err, 400, "a job's id is text of 1 to %d bytes", JOB_TEXT_SIZE - 1);
    if (snooze->length < SECOND)
        return error_status(err, 400, "a snooze must be at least 1s");
    if (!snooze->reason[strspn(snooze->reason, " ")] ||
        strlen(snooze->reason) >= SNOOZE_REASON_SIZE || !text_is_printable(snooze->reason))
        return error_status(err, 400, "the reason must be one line of 1 to %d bytes",
                            SNOOZE_REASON_SIZE - 1);
    if (books->config->policy.mode == POLICY_MODE_OFF)
        return error_status(err, 409, "policy is off here, so there is nothing to snooze");
    if ((result = find(books, nodes, snooze, &found, err)) == 200)
        result = record(books, &found, snooze, now, answer, err);
    rules_free(&found.rules);
    return result;
}
