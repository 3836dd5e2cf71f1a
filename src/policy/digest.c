/* A week's use and waste, from the ledger, and what policy did, from the journal. */
#include <stdio.h>

#include "core/rollup.h"
#include "policy/answers.h"
#include "policy/round_parts.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define WEEK (7 * DAY)
/* 1970 began on a Thursday. */
#define FIRST_MONDAY (4 * DAY)
#define LISTED_USERS 10
/* Less is not worth a user's attention. */
#define LEAST_WASTE (10 * HOUR)

struct use {
    char user[USER_NAME_SIZE];
    usec_t held, covered, idle; /* in billed time */
    usec_t blameless;           /* of `idle`, what is exempt */
};

struct digest {
    const struct policy_settings *settings;
    struct window window;
    struct use all;
    ARRAY(struct use) users;
    struct texts texts;
    struct word since, until;
};

static int add_row(struct digest *digest, const struct rollup_row *row)
{
    const char *name = row->label.of[ROLLUP_USER];
    const struct usage *held = &row->held;
    usec_t idle = max64(held->billed_idle, 0);
    double billed = (double)held->billed / (double)max64(held->allocated, 1);
    struct use *use = NULL;

    if (held->allocated == 0)
        return 0;
    ARRAY_FOREACH(each, &digest->users)
        use = !use && text_equal(each->user, name) ? each : use;
    if (!use && !(use = array_push(&digest->users)))
        return -1;
    TEXT_COPY(use->user, name);
    if (policy_exempts(digest->settings, name, row->label.of[ROLLUP_ACCOUNT], "", ""))
        use->blameless += idle;
    for (struct use *sum = use; sum; sum = sum == use ? &digest->all : NULL) {
        sum->held += (usec_t)(billed * (double)usage_runnable(held));
        sum->covered += max64((usec_t)(billed * (double)held->covered), idle);
        sum->idle += idle;
    }
    return 0;
}

static int add_users(struct digest *digest, struct store *store, struct error *err)
{
    struct rollup rollup = {.keys = ROLLUP_BY(ROLLUP_USER) | ROLLUP_BY(ROLLUP_ACCOUNT)};
    int result = rollup_set_window(&rollup, digest->window.since, digest->window.until) < 0
                     ? error_memory(err)
                     : store_rollup(store, &rollup, err);

    ARRAY_FOREACH(row, &rollup.rows)
        if (result == 0 && add_row(digest, row) < 0)
            result = error_memory(err);
    rollup_release(&rollup);
    return result;
}

static int by_waste(const void *left, const void *right)
{
    const struct use *a = left, *b = right;

    return a->idle != b->idle ? (a->idle < b->idle ? 1 : -1) : strcmp(a->user, b->user);
}

static int gather(struct digest *digest, const struct policy_books *books, usec_t until,
                  struct error *err)
{
    *digest = (struct digest){.settings = &books->config->policy, .window = {until - WEEK, until}};
    texts_load(&digest->texts, digest->settings->texts_dir);
    if (store_fit_window(books->store, &digest->window, err) < 0 ||
        add_users(digest, books->store, err) < 0)
        return -1;
    if (digest->users.count > 1)
        qsort(digest->users.at, digest->users.count, sizeof(struct use), by_waste);
    digest->since = time_format_local(digest->window.since);
    digest->until = time_format_local(digest->window.until);
    return 0;
}

static void release(struct digest *digest)
{
    array_free(&digest->users);
    texts_free(&digest->texts);
}

static struct word hours(usec_t time)
{
    struct word word;

    snprintf(word.text, sizeof(word.text), "%.1f", (double)time / (double)HOUR);
    return word;
}

/* Of the time that was measured. */
static struct word share(const struct use *use)
{
    struct word word = {"-"};

    if (use->covered > 0)
        snprintf(word.text, sizeof(word.text), "%.0f%%",
                 100 * (double)use->idle / (double)use->covered);
    return word;
}

static int64_t count(struct store *journal, const struct digest *digest, const char *action,
                     const char *outcome)
{
    return DB_RUN(
        journal,
        "SELECT count(*) FROM log WHERE action = ? AND at_us >= ? AND at_us < ? AND outcome = ?",
        "tiit", action, digest->window.since, digest->window.until, outcome);
}

/* The jobs whose owners were told of that, or would have been. */
static long long count_jobs(struct store *journal, const struct digest *digest,
                            enum policy_reason reason)
{
    return DB_RUN(
        journal,
        "SELECT count(*) FROM (SELECT DISTINCT scheduler, scope, id FROM log WHERE action "
        "IN ('advise', 'warn') AND at_us >= ? AND at_us < ? AND reason = ?)",
        "iit", digest->window.since, digest->window.until, policy_reason_name(reason));
}

static void add_hidden_waste(struct store *journal, const struct digest *digest, char *text,
                             size_t size)
{
    long long low = count_jobs(journal, digest, REASON_LOW_USE),
              stalled = count_jobs(journal, digest, REASON_STALLED);

    if (low + stalled > 0)
        text_append(text, size, "\nWasteful jobs, though not idle: low use %lld, stalled %lld", low,
                    stalled);
}

static char *for_admins(const struct digest *digest, struct store *journal)
{
    char totals[256], users[(LISTED_USERS + 1) * 128] = "", actions[512] = "", name[USER_NAME_SIZE];

    snprintf(totals, sizeof(totals),
             "Jobs were given %s GPU-hours. The GPUs were idle for %s of those hours (%s), and "
             "could not be measured for %s.",
             hours(digest->all.held).text, hours(digest->all.idle).text, share(&digest->all).text,
             hours(digest->all.held - digest->all.covered).text);
    for (size_t i = 0; i < digest->users.count && i < LISTED_USERS; i++) {
        const struct use *use = &digest->users.at[i];

        if (i == 0)
            text_append(users, sizeof(users), "%-20s %12s %12s %6s\n", "USER", "HELD HOURS",
                        "IDLE HOURS", "IDLE");
        text_append(users, sizeof(users), "%-20s %12s %12s %6s\n",
                    text_printable(name, sizeof(name), use->user), hours(use->held).text,
                    hours(use->idle).text, share(use).text);
    }
    for (int real = 1; real >= 0; real--) {
        const char *outcome = real ? OUTCOME_DONE : OUTCOME_OBSERVED;
        long long warned = count(journal, digest, "warn", outcome),
                  stopped = count(journal, digest, "stop", outcome),
                  held = count(journal, digest, "hold", outcome);

        if (real || warned + stopped + held > 0)
            text_append(actions, sizeof(actions), "%s: warnings %lld, stops %lld, holds %lld",
                        real ? "Done" : "\nOnly observed", warned, stopped, held);
        if (real)
            text_append(actions, sizeof(actions), ", snoozes %lld, brakes %lld",
                        (long long)count(journal, digest, "snooze", outcome),
                        (long long)count(journal, digest, "brake", outcome));
    }

    long long useless =
        DB_RUN(journal,
               "SELECT count(*) FROM log WHERE action = 'result' AND at_us >= ? AND "
               "at_us < ? AND reason = 'not_started'",
               "ii", digest->window.since, digest->window.until);
    if (useless > 0)
        text_append(actions, sizeof(actions), "\nStops that let no job start: %lld", useless);
    add_hidden_waste(journal, digest, actions, sizeof(actions));
    return texts_fill(&digest->texts, TEXT_DIGEST,
                      (const char *[]){"since", digest->since.text, "until", digest->until.text,
                                       "totals", totals, "users", users, "actions", actions, NULL});
}

static char *for_user(const struct digest *digest, const struct use *use)
{
    char name[USER_NAME_SIZE];

    return texts_fill(&digest->texts, TEXT_DIGEST_USER,
                      (const char *[]){"user", text_printable(name, sizeof(name), use->user),
                                       "since", digest->since.text, "until", digest->until.text,
                                       "held", hours(use->held).text, "idle", hours(use->idle).text,
                                       "share", share(use).text, NULL});
}

json_t *policy_digest(const struct policy_books *books, usec_t until, struct error *err)
{
    struct store *journal = NULL;
    struct digest digest;
    json_t *answer = NULL;

    if (gather(&digest, books, until, err) == 0 &&
        (journal = journal_open(books->state_dir, false, err))) {
        char *text = for_admins(&digest, journal);

        if (db_finish(journal, err) == 0)
            answer = json_or_error(json_pack("{so so ss}", "since",
                                             json_time_or_never(digest.window.since), "until",
                                             json_time_or_never(digest.window.until), "text", text),
                                   err);
        free(text);
    }
    store_close(journal);
    release(&digest);
    return answer;
}

bool policy_sends_digests(const struct config *config, bool is_node)
{
    const struct policy_settings *settings = &config->policy;
    bool hub_governs = settings->scheduler[0] && !text_equal(settings->scheduler, "leases");

    return settings->mode >= POLICY_MODE_WARN && settings->notify_command[0] &&
           hub_governs != is_node;
}

static int post(struct store *journal, usec_t now, const char *user, const char *kind, char *text)
{
    if (text)
        outbox_add(journal, now, user, kind, 0, text);
    free(text);
    return text != NULL;
}

static int post_all(const struct digest *digest, struct store *journal, usec_t now)
{
    char admins[CONFIG_TEXT_SIZE], *rest = NULL;
    int told = 0;

    ARRAY_FOREACH(use, &digest->users)
        if (told < digest->settings->digest_users && *use->user &&
            use->idle - use->blameless >= LEAST_WASTE)
            told += post(journal, now, use->user, "digest_user", for_user(digest, use));
    TEXT_COPY(admins, digest->settings->digest_to);
    for (char *to = strtok_r(admins, ", \t", &rest); to; to = strtok_r(NULL, ", \t", &rest))
        told += post(journal, now, to, "digest", for_admins(digest, journal));
    return told;
}

int policy_post_digests(const struct policy_books *books, usec_t now, struct error *err)
{
    usec_t monday = clock_floor(now - FIRST_MONDAY, WEEK) + FIRST_MONDAY;
    struct store *journal = journal_open(books->state_dir, true, err);
    struct digest digest = {0};
    int result = 0;

    if (!journal)
        return -1;

    /* The first comes at the end of the week in which they were switched on. */
    usec_t last = DB_RUN(journal, "SELECT digest_us FROM state", "");
    bool due = last && last < monday;
    if (due)
        result = gather(&digest, books, monday, err);
    if (result == 0 && last != monday) {
        db_begin_writing(journal);
        result = due ? post_all(&digest, journal, now) : 0;
        DB_RUN(journal, "UPDATE state SET digest_us = ?", "i", monday);
    }
    if (db_finish(journal, err) < 0)
        result = -1;
    store_close(journal);
    release(&digest);
    return result;
}
