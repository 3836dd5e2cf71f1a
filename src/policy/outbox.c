/* Messages for the site's command. What there is to say to one user goes in one message, and a user
 * gets at most one in each idle_warn. */
#include <stdio.h>

#include "policy/helper.h"
#include "policy/notify.h"
#include "policy/round_parts.h"
#include "util/log.h"
#include "util/text.h"

#define MOST_LINES 100 /* in a message; the rest are counted */
#define MOST_MAILS 500 /* in a round */

struct mail {
    char user[USER_NAME_SIZE], kind[16];
    int64_t last_key;
    usec_t oldest;
};

void outbox_add(struct store *journal, usec_t now, const char *user, const char *kind, int64_t job,
                const char *text)
{
    if (job)
        DB_RUN(journal, "DELETE FROM outbox WHERE job = ?", "i", job);
    DB_RUN(journal, "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)", "ittit", now, user, kind,
           job, text);
}

usec_t outbox_next_time(struct round *round, const char *user)
{
    usec_t pause = sections_idle_times(round->host->config).shortest;

    return DB_RUN(round->journal,
                  "SELECT max(at_us) + ? FROM log WHERE action = 'message' AND at_us > ? AND "
                  "at_us <= ? AND user = ? AND reason = 'jobs'",
                  "iiit", pause, round->now - pause, round_time(round), user);
}

/* An array's tasks turn idle one after another, so a message waits a little for those that are
 * about to be warned: for at most half of the notice that it gives. */
static bool is_due(struct round *round, const struct mail *mail)
{
    usec_t patience = FOREVER;
    bool more_soon = false;

    if (!text_equal(mail->kind, "jobs"))
        return true;
    if (outbox_next_time(round, mail->user))
        return false;
    for (size_t i = 0; i < round->snapshot.jobs.count; i++) {
        const struct policy_job *job = &round->snapshot.jobs.at[i];
        usec_t warn = job->settings->idle_warn;

        if (job->exempt || !text_equal(round->snapshot.subjects.at[i].user, mail->user))
            continue;
        patience = min64(patience, min64(warn, job->settings->idle_stop - warn) / 2);
        more_soon |= job->known && job->idle.length >= warn / 2 && job->idle.length < warn;
    }
    return !more_soon || round->now - mail->oldest >= patience;
}

static int job_with_record(const struct round *round, int64_t key)
{
    for (size_t i = 0; i < round->snapshot.subjects.count; i++)
        if (round->snapshot.subjects.at[i].record.key == key)
            return (int)i;
    return -1;
}

static struct query *notices(struct round *round, const struct mail *mail)
{
    return db_query(round->journal,
                    "SELECT job, text FROM outbox WHERE user = ?1 AND key <= ?2 AND "
                    "CASE WHEN kind LIKE 'digest%' THEN key = ?2 ELSE ?3 = 'jobs' END "
                    "ORDER BY key",
                    "tit", mail->user, mail->last_key, mail->kind);
}

/* A warning's time runs from when it is sent. One that no longer holds gives NULL. */
static char *renew_warning(struct round *round, int index)
{
    const struct policy_job *job = &round->snapshot.jobs.at[index];
    struct policy_spell idle = policy_idleness(job->settings, job, round->now);

    if (!job->known || idle.since > job->past.warned_spell + SECOND)
        return NULL;
    idle.length -= max64(job->past.warned_spell - idle.since, 0);
    idle.since = job->past.warned_spell;
    return wording_warn(round, index, idle, 0);
}

/* The message, to be freed. It is empty if there is nothing left to say, and NULL on failure. */
static char *compose(struct round *round, const struct mail *mail, bool *warned)
{
    struct query *row = notices(round, mail);
    char *lines = NULL, *message = NULL, count[32];
    size_t size;
    int said = 0;
    FILE *out = open_memstream(&lines, &size);

    while (out && db_row(round->journal, row)) {
        int64_t key = db_int(row, 0);
        int job = key ? job_with_record(round, key) : -1;
        char *warning = job < 0 ? NULL : renew_warning(round, job);

        if (warning && said < MOST_LINES)
            warned[job] = true;
        if (!text_equal(mail->kind, "jobs"))
            fputs(db_text_or_empty(row, 1), out);
        else if ((warning || !key) && said++ < MOST_LINES)
            fprintf(out, "- %s\n", warning ? warning : db_text_or_empty(row, 1));
        free(warning);
    }
    if (said > MOST_LINES)
        fprintf(out, "- and %d more, which `gputally policy log` lists\n", said - MOST_LINES);
    if (!out || fclose(out) != 0) {
        free(lines);
        return NULL;
    }
    if (said == 0)
        return lines;
    snprintf(count, sizeof(count), "%d notice%s", said, said > 1 ? "s" : "");
    message =
        texts_fill(&round->texts, TEXT_MAIL,
                   (const char *[]){"user", mail->user, "count", count, "lines", lines, NULL});
    free(lines);
    return message;
}

static void settle(struct round *round, const struct mail *mail, const bool *warned, bool sent)
{
    struct query *row = notices(round, mail);

    while (db_row(round->journal, row)) {
        int64_t key = db_int(row, 0);
        int job = key ? job_with_record(round, key) : -1;

        if (job < 0)
            continue;
        if (sent && warned[job])
            round->snapshot.subjects.at[job].record.arrival = MAILED;
        round->snapshot.subjects.at[job].record.mailing = false;
        records_save(round, job);
    }
    DB_RUN(round->journal,
           "DELETE FROM outbox WHERE user = ?1 AND key <= ?2 AND "
           "CASE WHEN kind LIKE 'digest%' THEN key = ?2 ELSE ?3 = 'jobs' END",
           "tit", mail->user, mail->last_key, mail->kind);
}

static int deliver(const struct round *round, const struct mail *mail, const char *message,
                   struct error *err)
{
    if (round->host->notify)
        return round->host->notify(mail->user, mail->kind, message, err);
    if (helper_serves(round->host->scheduler))
        return helper_notify(mail->user, mail->kind, message, err);
    return notify_send(round->settings->notify_command, mail->user, mail->kind, message, err);
}

static int send_mail(struct round *round, const struct mail *mail, struct error *err)
{
    bool *warned = calloc(round->snapshot.jobs.count + 1, sizeof(*warned)), sent = false;
    char *message = warned ? compose(round, mail, warned) : NULL;
    struct error why = {""};

    /* No lock is kept on the journal while the command runs. */
    if (!message || db_finish(round->journal, err) < 0) {
        int result = message ? -1 : error_memory(err);

        free(message);
        free(warned);
        return result;
    }
    if (*message && !(sent = deliver(round, mail, message, &why) == 0))
        log_warning("policy: cannot send a message to %s: %s", mail->user, why.text);
    db_begin_writing(round->journal);
    if (*message)
        journal_settle(round->journal,
                       journal_add(round->journal,
                                   &(struct entry){.at = round_time(round),
                                                   .action = "message",
                                                   .reason = mail->kind,
                                                   .user = mail->user,
                                                   .text = "a message through notify_command"}),
                       sent ? OUTCOME_DONE : OUTCOME_FAILED, why.text);
    settle(round, mail, warned, sent);
    free(message);
    free(warned);
    return db_finish(round->journal, err);
}

int outbox_send(struct round *round, struct error *err)
{
    usec_t give_up = clock_boot() + PART_TIME;
    ARRAY(struct mail) mails = {0};
    int result = 0;

    if (!round->tells || !round->settings->notify_command[0])
        return 0;

    struct query *row =
        db_query(round->journal,
                 "SELECT user, CASE WHEN kind LIKE 'digest%' THEN kind ELSE 'jobs' END, max(key), "
                 "min(at_us) FROM outbox GROUP BY 1, 2 ORDER BY 4 LIMIT ?",
                 "n", MOST_MAILS);
    for (struct mail *mail; db_row(round->journal, row) && (mail = array_push(&mails));) {
        TEXT_COPY(mail->user, db_text_or_empty(row, 0));
        TEXT_COPY(mail->kind, db_text_or_empty(row, 1));
        mail->last_key = db_int(row, 2);
        mail->oldest = db_int(row, 3);
    }
    ARRAY_FOREACH(mail, &mails)
        if (result == 0 && clock_boot() < give_up && is_due(round, mail))
            result = send_mail(round, mail, err);
    array_free(&mails);
    return result < 0 ? -1 : db_finish(round->journal, err);
}
