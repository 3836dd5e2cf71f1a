/* The privileged side of helper.h. */
#include "policy/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/notify.h"
#include "policy/snapshot.h"
#include "policy/warned.h"
#include "util/log.h"
#include "util/text.h"

#define MESSAGE_LIMIT (1 << 20)
/* The child notes a stop a little before it is made, and so ceases to count it a little sooner. */
#define COUNTED_TIME (HOUR - MINUTE)

/* A warning that has been worded, and not yet delivered. */
struct draft {
    char *words;
    usec_t deadline;
};

struct helper {
    const struct config *config;
    const struct policy_settings *settings;
    const struct scheduler *scheduler;
    bool governs; /* it is the scheduler that the configuration names */
    bool tells, enforces;
    bool may_summarize; /* once that has been checked */
    struct texts texts;
    struct warned warned;
    struct listing first;
    struct draft *drafts;         /* one for each job in `first`; NULL until that is made */
    const char *waiting_users[2]; /* two that differ are enough to find one besides any user */
    ARRAY(const struct listed_job *) batch;
    ARRAY(char) message;
};

static void send_listing(FILE *out, const struct listing *listing)
{
    int64_t head[4] = {listing->time, (int64_t)listing->scopes.count, (int64_t)listing->jobs.count,
                       (int64_t)listing->nodes.count};
    const char *texts[LISTED_TEXTS], *before[LISTED_TEXTS] = {NULL};

    fwrite(head, sizeof(head), 1, out);
    ARRAY_FOREACH(scope, &listing->scopes)
        fprintf(out, "+%s%c", *scope, '\0');
    ARRAY_FOREACH(job, &listing->jobs) {
        fwrite(job, sizeof(*job), 1, out);
        memcpy((void *)texts, job, sizeof(texts));
        for (size_t t = 0; t < LISTED_TEXTS; before[t] = texts[t], t++)
            fprintf(out, texts[t] == before[t] ? "=%.0s%c" : "+%s%c", texts[t], '\0');
    }
    fwrite(&listing->backfill, sizeof(listing->backfill), 1, out);
    ARRAY_FOREACH(node, &listing->nodes) {
        fwrite(&node->supply, sizeof(node->supply), 1, out);
        fprintf(out, "+%s%c", node->name, '\0');
    }
    fprintf(out, "+%s%c", text_or_empty(listing->hosts), '\0');
}

static int list(struct helper *helper, struct listing *listing, struct error *err)
{
    const char **users = helper->waiting_users;

    if (helper->scheduler->list(helper->config, listing, err) < 0)
        return -1;
    if (listing != &helper->first)
        return 0;
    if (!(helper->drafts = calloc(listing->jobs.count + 1, sizeof(*helper->drafts))))
        return error_memory(err);
    ARRAY_FOREACH(job, &listing->jobs)
        if ((job->state == LISTED_WAITING || job->state == LISTED_HELD_BY_US) && job->gpus > 0 &&
            !users[1] && !text_equal(job->user, users[0]))
            users[users[0] != NULL] = job->user;
    return 0;
}

static int open_record(struct helper *helper, struct error *err)
{
    return warned_open(&helper->warned, helper->config->hub.state_dir, &helper->first, err);
}

static int word_warning(struct helper *helper, const struct listed_job *job, struct notice *notice,
                        struct helper_answer *answer)
{
    struct draft *draft = &helper->drafts[job - helper->first.jobs.at];

    if (notice->deadline <= 0 || notice->deadline > FOREVER / 2 || notice->idle < 0)
        return error_set(&answer->why, "the warning's times are impossible");
    if (!text_equal(notice->job, job->handle))
        TEXT_COPY(notice->job, job->id);

    char *words = texts_fill_notice(&helper->texts, TEXT_DEADLINE, notice);
    if (!words)
        return error_memory(&answer->why);
    /* With room to spare for what a line begins with. */
    text_copy(answer->text, sizeof(answer->text) - 64, words);
    words[strnlen(words, strlen(answer->text))] = '\0';
    free(draft->words);
    *draft = (struct draft){words, notice->deadline};
    return 0;
}

/* `text` has reached the job or its owner. */
static void note_delivery(struct helper *helper, const struct listed_job *job, const char *text)
{
    const struct draft *draft = &helper->drafts[job - helper->first.jobs.at];
    struct error err;

    if (helper->enforces && draft->words && strstr(text, draft->words) &&
        (open_record(helper, &err) < 0 ||
         warned_add(&helper->warned, job, draft->deadline, &err) < 0))
        log_warning("policy: the warning to job %s will not count: %s", job->id, err.text);
}

static int tell(struct helper *helper, const struct listed_job *job, const char *text,
                struct error *err)
{
    if (!helper->tells || !helper->scheduler->tell)
        return error_set(err, "the helper refuses: nothing is written to jobs here");

    int result = helper->scheduler->tell(helper->config, job, text, err);
    if (result == 0)
        note_delivery(helper, job, text);
    return result;
}

/* Only for lines of ours, so that it tells the child nothing of what else is in a user's file. */
static int read_back(struct helper *helper, const struct listed_job *job, const char *text,
                     struct error *err)
{
    if (!helper->enforces || !helper->scheduler->read_back || !text_after(text, TOLD_PREFIX))
        return error_set(err, "the helper refuses: no such text is looked for here");
    return helper->scheduler->read_back(helper->config, job, text, err);
}

static int add_text(struct helper *helper, const char *text, struct error *err)
{
    size_t length = strlen(text);

    if (helper->message.count + length >= MESSAGE_LIMIT ||
        array_reserve(&helper->message, length + 1) < 0) {
        helper->message.count = 0;
        return error_set(err, "the message is too long");
    }
    memcpy(helper->message.at + helper->message.count, text, length + 1);
    helper->message.count += length;
    return 0;
}

static int notify(struct helper *helper, const char *user, const char *kind, struct error *err)
{
    const char *message = helper->message.count ? helper->message.at : "";

    helper->message.count = 0;
    if (!helper->tells || !helper->settings->notify_command[0] || !text_in_list(NOTIFY_KINDS, kind))
        return error_set(err, "the helper refuses: no such message is sent here");
    if (notify_send(helper->settings->notify_command, user, kind, message, err) < 0)
        return -1;
    ARRAY_FOREACH(job, &helper->first.jobs)
        if (helper->drafts && text_equal(job->user, user))
            note_delivery(helper, job, message);
    return 0;
}

static usec_t stop_time(struct helper *helper, const struct listed_job *job, struct error *err)
{
    usec_t notice = rules_least_notice(helper->config, job);

    if (open_record(helper, err) < 0)
        return -1;

    const struct warned_run *run = warned_find(&helper->warned, job);
    if (!run || notice == FOREVER)
        return FOREVER;
    return max64(run->deadline, run->warned_at + notice);
}

/* For holds and stops alike. NULL if nothing speaks against it. */
static const char *why_left_alone(const struct helper *helper, const struct listed_job *job)
{
    const char *const *users = helper->waiting_users;

    if (!helper->enforces)
        return "policy is not enforced";
    if (job->indirect ||
        policy_exempts(helper->settings, job->user, job->account, job->partition, job->qos))
        return "the job is exempt";
    return users[text_equal(job->user, users[0])] ? NULL : "no other user waits";
}

/* Counts it toward the hourly limit, if it may be done. */
static int allow_stop(struct helper *helper, const struct listed_job *job, struct error *err)
{
    const char *why =
        job->state == LISTED_RUNNING ? why_left_alone(helper, job) : "the job is not running";
    usec_t now = clock_wall(), from = why ? 0 : stop_time(helper, job, err);
    int64_t limit = helper->settings->max_stops_per_hour, made = 0;

    if (from < 0)
        return -1;
    if (!why && now < from)
        why = from == FOREVER ? "it has not warned the job" : "the warning has not run out";
    if (why)
        return error_set(err, "the helper refuses: %s", why);

    struct warned_run *run = warned_find(&helper->warned, job);
    if (now - run->acted_at < COUNTED_TIME)
        return 0;
    ARRAY_FOREACH(other, &helper->warned.runs)
        made += now - other->acted_at < COUNTED_TIME;
    if (limit && made >= limit)
        return error_set(err, "the helper refuses: max_stops_per_hour is reached");
    run->acted_at = now;
    if (warned_save(&helper->warned, run, err) == 0)
        return 0;
    run->acted_at = 0;
    return -1;
}

static int signal_job(struct helper *helper, const struct listed_job *job, struct error *err)
{
    int number = helper->settings->checkpoint_signal;

    if (!number || !helper->scheduler->signal)
        return error_set(err, "the helper refuses: no job is signalled here");
    return allow_stop(helper, job, err) < 0
               ? -1
               : helper->scheduler->signal(helper->config, job, number, err);
}

static int stop_job(struct helper *helper, const struct listed_job *job, const char *reason,
                    struct error *err)
{
    const struct scheduler *scheduler = helper->scheduler;

    if (!scheduler->stop)
        return error_set(err, "the helper refuses: no job is stopped here");
    return allow_stop(helper, job, err) < 0
               ? -1
               : scheduler->stop(helper->config, job,
                                 policy_way_to_stop(helper->settings, scheduler), reason, err);
}

static int add_jobs(struct helper *helper, size_t first, size_t count, struct error *err)
{
    size_t listed = helper->first.jobs.count;

    if (first + count > listed || helper->batch.count + count > listed ||
        array_reserve(&helper->batch, count) < 0) {
        helper->batch.count = 0;
        return error_set(err, "too many jobs are named");
    }
    for (size_t i = first; i < first + count; i++)
        helper->batch.at[helper->batch.count++] = &helper->first.jobs.at[i];
    return 0;
}

/* Whether a job of that user's may be stopped now, or anyone's has lately been. */
static bool has_stop(struct helper *helper, const char *user)
{
    usec_t now = clock_wall();

    if (open_record(helper, NULL) < 0)
        return false;
    ARRAY_FOREACH(run, &helper->warned.runs) {
        const struct listed_job *job = listing_find(&helper->first, run->scope, run->id);

        if (job && job->start == run->start
                ? text_equal(job->user, user) && stop_time(helper, job, NULL) <= now
                : now - run->acted_at < COUNTED_TIME)
            return true;
    }
    return false;
}

/* Like the scheduler's own, it goes on past a job that it refuses. */
static int hold(struct helper *helper, const char *reason, struct error *err)
{
    const char *refusal = NULL, *user = NULL;
    bool makes_way = false;
    size_t count = 0;

    ARRAY_FOREACH(job, &helper->batch) {
        bool capped = rules_may_cap(helper->config, *job);

        if (!capped && !text_equal((*job)->user, user)) {
            user = (*job)->user;
            makes_way = has_stop(helper, user);
        }

        const char *why = helper->scheduler->hold && (capped || makes_way)
                              ? why_left_alone(helper, *job)
                              : "there is no cap, and no stop to make way for";
        if (why)
            refusal = why;
        else
            helper->batch.at[count++] = *job;
    }
    helper->batch.count = 0;
    if (count > 0 &&
        helper->scheduler->hold(helper->config, helper->batch.at, count, reason, err) < 0)
        return -1;
    return refusal ? error_set(err, "the helper refuses: %s", refusal) : 0;
}

/* In any mode. The scheduler's own passes over the holds that are not like ours. */
static int release(struct helper *helper, struct error *err)
{
    size_t count = helper->batch.count;

    helper->batch.count = 0;
    if (!helper->governs || !helper->scheduler->release)
        return error_set(err, "the helper refuses: no job is released here");
    return helper->scheduler->release(helper->config, helper->batch.at, count, err);
}

/* The words are the helper's own, and the scheduler's records must have that run of the job. */
static int summarize(struct helper *helper, const struct job_summary *summary, struct error *err)
{
    const struct summarizer *summarizer = helper->scheduler->summarizer;
    char text[SUMMARY_TEXT_SIZE];

    if (!summarizer || !summarizer->is_on(helper->config))
        return error_set(err, "the helper refuses: no summary is written here");
    if (summary_format(summary, text, err) < 0 ||
        (!helper->may_summarize && summarizer->check(helper->config, err) < 0))
        return -1;
    helper->may_summarize = true;
    return summarizer->write(helper->config, summary, text, err);
}

static int64_t carry_out(struct helper *helper, struct helper_request *request,
                         struct helper_answer *answer)
{
    struct error *err = &answer->why;

    if (request->verb == HELPER_HOLD)
        return hold(helper, request->text, err);
    if (request->verb == HELPER_RELEASE)
        return release(helper, err);
    if (request->verb == HELPER_ADD_TEXT)
        return add_text(helper, request->text, err);
    if (request->verb == HELPER_NOTIFY)
        return notify(helper, request->user, request->kind, err);
    if (request->verb == HELPER_SUMMARIZE)
        return summarize(helper, &request->summary, err);
    if (!helper->drafts || request->job >= helper->first.jobs.count)
        return error_set(err, "the helper has listed no such job");

    const struct listed_job *job = &helper->first.jobs.at[request->job];
    switch (request->verb) {
    case HELPER_WORD_WARNING:
        return word_warning(helper, job, &request->notice, answer);
    case HELPER_STOP_TIME:
        return stop_time(helper, job, err);
    case HELPER_TELL:
        return tell(helper, job, request->text, err);
    case HELPER_READ_BACK:
        return read_back(helper, job, request->text, err);
    case HELPER_SIGNAL:
        return signal_job(helper, job, err);
    case HELPER_STOP:
        return stop_job(helper, job, request->text, err);
    case HELPER_ADD_JOBS:
        return add_jobs(helper, request->job, (size_t)request->run + 1, err);
    default:
        return error_set(err, "the helper knows no such request");
    }
}

#define HAS_END(text) (memchr(text, '\0', sizeof(text)) != NULL)

/* A malformed request ends it. */
static void serve(struct helper *helper, FILE *in, FILE *out)
{
    struct helper_request request;

    while (fread(&request, sizeof(request), 1, in) == 1 && HAS_END(request.text) &&
           HAS_END(request.user) && HAS_END(request.kind) && HAS_END(request.notice.job) &&
           HAS_END(request.notice.node) && HAS_END(request.notice.evidence) &&
           HAS_END(request.notice.name) && HAS_END(request.notice.page) &&
           HAS_END(request.notice.snooze)) {
        struct helper_answer answer = {0};
        struct listing later = {0}, *listing = helper->drafts ? &later : &helper->first;
        bool lists = request.verb == HELPER_LIST;

        answer.result =
            lists ? list(helper, listing, &answer.why) : carry_out(helper, &request, &answer);
        fwrite(&answer, sizeof(answer), 1, out);
        if (lists && answer.result == 0)
            send_listing(out, listing);
        fflush(out);
        if (listing == &later || !helper->drafts)
            listing_free(listing);
    }
}

static void help(const struct config *config, const struct scheduler *scheduler, FILE *in,
                 FILE *out)
{
    const struct policy_settings *settings = &config->policy;
    bool governs = text_equal(scheduler->name, settings->scheduler);
    struct helper helper = {config,
                            settings,
                            scheduler,
                            governs,
                            .tells = governs && settings->mode >= POLICY_MODE_WARN,
                            .enforces = governs && settings->mode == POLICY_MODE_ENFORCE,
                            .warned.fd = -1};

    texts_load(&helper.texts, settings->texts_dir);
    serve(&helper, in, out);
    for (size_t i = 0; helper.drafts && i < helper.first.jobs.count; i++)
        free(helper.drafts[i].words);
    free(helper.drafts);
    array_free(&helper.batch);
    array_free(&helper.message);
    listing_free(&helper.first);
    warned_close(&helper.warned);
    texts_free(&helper.texts);
}

int helper_run(const struct config *config, const struct scheduler *scheduler,
               const struct account *account,
               int (*work)(const struct scheduler *scheduler, void *arg), void *arg,
               struct error *err)
{
    struct account bare = *account;
    int ends[2], status;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start the helper");
    signal(SIGPIPE, SIG_IGN);
    fflush(NULL);

    pid_t child = fork();
    int own = ends[child == 0];
    close(ends[child != 0]);

    FILE *in = fdopen(own, "r"), *out = fdopen(fcntl(own, F_DUPFD_CLOEXEC, 0), "w");
    if (child == 0) {
        bare.service_uid = bare.uid;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (!in || !out ? error_memory(err) : account_become(&bare, NULL, err)) {
            log_error("%s", err->text);
            _exit(1);
        }
        status = work(helper_attach(in, out, scheduler), arg);
        fflush(NULL);
        _exit(status);
    }
    if (child < 0)
        error_errno(err, "cannot start the helper's child");
    else if (in && out)
        help(config, scheduler, in, out);
    shutdown(own, SHUT_RDWR);
    if (out)
        fclose(out);
    if (in)
        fclose(in);
    if (child < 0)
        return -1;
    return waitpid(child, &status, 0) == child && WIFEXITED(status)
               ? WEXITSTATUS(status)
               : error_set(err, "the helper's child has died");
}
