/* The unprivileged side of helper.h. */
#include "policy/helper.h"

#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"
#include "util/text.h"

static struct {
    FILE *in, *out;
    struct scheduler proxy;
    const struct listed_job *jobs; /* of the first listing */
    bool listed;
    struct helper_answer answer;
} helper;

static int64_t ask(struct helper_request request, const struct listed_job *job, const char *text,
                   struct error *err)
{
    request.job = job ? (uint32_t)(job - helper.jobs) : 0;
    snprintf(request.text, sizeof(request.text), "%s", text_or_empty(text));
    if (fwrite(&request, sizeof(request), 1, helper.out) != 1 || fflush(helper.out) != 0 ||
        fread(&helper.answer, sizeof(helper.answer), 1, helper.in) != 1)
        _exit(1); /* What came of the request is unknown, and the journal must leave it so. */
    if (helper.answer.result < 0)
        return error_set(err, "%s", helper.answer.why.text);
    return helper.answer.result;
}

#define ASK(what, job, text, err)                                                                  \
    ((int)ask((struct helper_request){.verb = (what)}, job, text, err))

/* Leaves *text as it is if it is the same as before. */
static bool receive_text(char **text)
{
    size_t room = 0;
    int mark = getc(helper.in);

    if (mark != '+')
        return mark == '=' && getc(helper.in) == '\0';
    free(*text);
    *text = NULL;
    return getdelim(text, &room, '\0', helper.in) > 0;
}

static int receive_listing(struct listing *listing, struct error *err)
{
    char *texts[LISTED_TEXTS] = {NULL};
    struct listed_job job;
    int64_t head[4] = {0};
    bool good = fread(head, sizeof(head), 1, helper.in) == 1;

    listing->time = head[0];
    for (int64_t i = 0; good && i < head[1]; i++)
        good = receive_text(&texts[0]) && listing_add_scope(listing, texts[0], NULL) == 0;
    for (int64_t i = 0; good && i < head[2]; i++) {
        good = fread(&job, sizeof(job), 1, helper.in) == 1;
        for (size_t t = 0; good && t < LISTED_TEXTS; t++)
            good = receive_text(&texts[t]);
        memcpy(&job, (void *)texts, sizeof(texts));
        good = good && listing_add(listing, &job, NULL) == 0;
    }
    good = good && fread(&listing->backfill, sizeof(listing->backfill), 1, helper.in) == 1;
    for (int64_t i = 0; good && i < head[3]; i++) {
        struct listed_node node;

        good =
            fread(&node.supply, sizeof(node.supply), 1, helper.in) == 1 && receive_text(&texts[0]);
        node.name = texts[0];
        good = good && listing_add_node(listing, &node, NULL) == 0;
    }
    good = good && receive_text(&texts[0]) && (listing->hosts = listing_keep(listing, texts[0]));
    for (size_t t = 0; t < LISTED_TEXTS; t++)
        free(texts[t]);
    if (good)
        return 0;
    /* What is left of it must not be taken for answers. */
    shutdown(fileno(helper.in), SHUT_RDWR);
    return error_set(err, "the queue could not be taken from the helper");
}

static int list(const struct config *config, struct listing *listing, struct error *err)
{
    (void)config;
    if (ASK(HELPER_LIST, NULL, NULL, err) < 0 || receive_listing(listing, err) < 0)
        return -1;
    if (!helper.listed)
        helper.jobs = listing->jobs.at;
    helper.listed = true;
    return 0;
}

static int tell(const struct config *config, const struct listed_job *job, const char *text,
                struct error *err)
{
    int result = ASK(HELPER_TELL, job, text, err);

    (void)config;
    if (result > 0)
        error_set(err, "%s", helper.answer.why.text);
    return result;
}

static int read_back(const struct config *config, const struct listed_job *job, const char *text,
                     struct error *err)
{
    (void)config;
    return ASK(HELPER_READ_BACK, job, text, err);
}

static int send_signal(const struct config *config, const struct listed_job *job, int number,
                       struct error *err)
{
    (void)config;
    (void)number;
    return ASK(HELPER_SIGNAL, job, NULL, err);
}

static int stop(const struct config *config, const struct listed_job *job, enum policy_stop how,
                const char *reason, struct error *err)
{
    (void)config;
    (void)how;
    return ASK(HELPER_STOP, job, reason, err);
}

static int add_jobs(const struct listed_job *const jobs[], size_t count, struct error *err)
{
    for (size_t i = 0; i < count;) {
        struct helper_request request = {.verb = HELPER_ADD_JOBS};
        const struct listed_job *first = jobs[i];

        while (++i < count && jobs[i] == jobs[i - 1] + 1)
            request.run++;
        if (ask(request, first, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int hold(const struct config *config, const struct listed_job *const jobs[], size_t count,
                const char *reason, struct error *err)
{
    (void)config;
    return add_jobs(jobs, count, err) < 0 ? -1 : ASK(HELPER_HOLD, NULL, reason, err);
}

static int release(const struct config *config, const struct listed_job *const jobs[], size_t count,
                   struct error *err)
{
    (void)config;
    return add_jobs(jobs, count, err) < 0 ? -1 : ASK(HELPER_RELEASE, NULL, NULL, err);
}

const struct scheduler *helper_attach(FILE *in, FILE *out, const struct scheduler *real)
{
    helper.in = in;
    helper.out = out;
    helper.proxy = *real;
    helper.proxy.list = list;
    helper.proxy.tell = real->tell ? tell : NULL;
    helper.proxy.read_back = real->read_back ? read_back : NULL;
    helper.proxy.signal = real->signal ? send_signal : NULL;
    helper.proxy.stop = real->stop ? stop : NULL;
    helper.proxy.hold = real->hold ? hold : NULL;
    helper.proxy.release = real->release ? release : NULL;
    return &helper.proxy;
}

bool helper_serves(const struct scheduler *scheduler)
{
    return scheduler == &helper.proxy;
}

char *helper_word_warning(const struct listed_job *job, const struct notice *notice)
{
    struct helper_request request = {HELPER_WORD_WARNING, .notice = *notice};

    return ask(request, job, NULL, NULL) < 0 ? NULL : strdup(helper.answer.text);
}

usec_t helper_stop_time(const struct listed_job *job)
{
    struct error err;
    usec_t from = ask((struct helper_request){.verb = HELPER_STOP_TIME}, job, NULL, &err);

    if (from < 0)
        log_warning("policy: job %s counts as not warned: %s", job->id, err.text);
    return from < 0 ? FOREVER : from;
}

int helper_notify(const char *user, const char *kind, const char *message, struct error *err)
{
    struct helper_request request = {.verb = HELPER_NOTIFY};

    for (size_t at = 0; at < strlen(message); at += sizeof(request.text) - 1)
        if (ASK(HELPER_ADD_TEXT, NULL, message + at, err) < 0)
            return -1;
    TEXT_COPY(request.user, user);
    TEXT_COPY(request.kind, kind);
    return (int)ask(request, NULL, NULL, err);
}

int helper_summarize(const struct job_summary *summary, struct error *err)
{
    int result =
        (int)ask((struct helper_request){HELPER_SUMMARIZE, .summary = *summary}, NULL, NULL, err);

    if (result > 0)
        error_set(err, "%s", helper.answer.why.text);
    return result;
}
