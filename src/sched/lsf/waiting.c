/* Where a pending job lacks nothing but GPUs. For each host, the scheduler names only the first of
 * its tests that failed, and select[] fails in the same words for any of its parts. So bhosts is
 * asked which hosts have all the rest. */
#include "sched/lsf/waiting.h"

#include <stdio.h>

#include "util/text.h"
#include "util/units.h"

#define MOST_QUESTIONS 200
#define QUESTION_TIME  (20 * SECOND) /* for all of them */

enum cause {
    OTHER,
    MAYBE_GPUS,
    MAYBE_GPUS_OR_LIMIT, /* a limit on a user's or a queue's slots there would not show */
};

static enum cause cause_of(const char *reason, const char *resource, int64_t slots)
{
    enum cause usual = slots > 1 ? MAYBE_GPUS_OR_LIMIT : MAYBE_GPUS;
    char own[128];

    snprintf(own, sizeof(own), "reserving resource (%s)", resource);
    if (lsf_find(reason, own) || lsf_find(reason, "reserving resource (ngpus") ||
        lsf_find(reason, "enough GPU") || lsf_find(reason, "Job's resource requirements"))
        return usual;
    /* The last two are OpenLava's words when the free GPUs do for only some of the job's slots. */
    return lsf_find(reason, "Queue's resource requirements") ||
                   (slots > 1 && (lsf_find(reason, "Not enough job slot(s)") ||
                                  lsf_find(reason, "Not enough processors to meet")))
               ? MAYBE_GPUS_OR_LIMIT
               : OTHER;
}

/* The rows of `bhosts -w`: for each host that is open, its free slots, and whether it has JL/U. */
static json_t *read_hosts(char *text)
{
    json_t *hosts = json_object();

    for (char *line; (line = strsep(&text, "\n"));) {
        char name[256], status[32], limit[16], most[16], used[16];

        if (sscanf(line, "%255s %31s %15s %15s %15s", name, status, limit, most, used) != 5 ||
            !text_equal(status, "ok"))
            continue;

        int64_t slots = text_equal(most, "-") ? INT32_MAX : integer_or(most, 0, INT32_MAX, 0);
        json_object_set_new(hosts, name,
                            json_pack("[Ib]",
                                      (json_int_t)(slots - integer_or(used, 0, INT32_MAX, slots)),
                                      !text_equal(limit, "-")));
    }
    return hosts;
}

/* NULL, or empty, if there is none or it cannot be known. */
static const json_t *hosts_that_meet(struct lsf_waiting *self, const char *expression)
{
    char requirement[LSF_SELECTION_SIZE + 8];
    json_t *hosts = json_object_get(self->answers, expression);

    if (!self->answers) {
        self->answers = json_object();
        self->deadline = clock_boot() + QUESTION_TIME;
    }
    if (hosts || json_object_size(self->answers) >= MOST_QUESTIONS || clock_boot() > self->deadline)
        return hosts;
    snprintf(requirement, sizeof(requirement), "select[%s]", expression);

    char *text = lsf_ask(
        (const char *[]){"bhosts", "-w", *expression ? "-R" : NULL, requirement, NULL}, NULL);
    json_object_set_new(self->answers, expression, read_hosts(text));
    free(text);
    return json_object_get(self->answers, expression);
}

/* Where the elim has died, no freed GPU would be handed out. lsload knows only a resource that is
 * mapped to [default]. */
static bool is_silent(struct lsf_waiting *self, const char *host)
{
    if (self->silent)
        return json_object_get(self->silent, host);

    char *text = lsf_ask((const char *[]){"lsload", "-w", "-I", self->resource, NULL}, NULL);
    char *rest = text, name[256], value[16];

    self->silent = json_object();
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (sscanf(line, "%255s %*s %15s", name, value) == 2 && text_equal(value, "-"))
            json_object_set_new(self->silent, name, json_true());
    free(text);
    return json_object_get(self->silent, host);
}

/* Whether any user or group has JL/P, the second column of busers. */
static bool users_are_limited(struct lsf_waiting *self)
{
    char limit[16];

    if (self->asked_users)
        return self->users_limited;

    char *text = lsf_ask((const char *[]){"busers", "all", NULL}, NULL), *rest = text;
    self->asked_users = true;
    self->users_limited = !text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        self->users_limited |=
            sscanf(line, "%*s %15s", limit) == 1 && !text_in_list("JL/P -", limit);
    free(text);
    return self->users_limited;
}

static int add_host(struct lsf_waiting *self, const char *name)
{
    size_t size = strlen(name) + 1;

    if (array_reserve(&self->hosts, size) < 0)
        return -1;
    if (self->hosts.count > 0)
        self->hosts.at[self->hosts.count - 1] = ',';
    memcpy(self->hosts.at + self->hosts.count, name, size);
    self->hosts.count += size;
    return 0;
}

const char *lsf_waiting_hosts(struct lsf_waiting *self, struct lsf_record *record,
                              const struct lsf_queue_rules *queue, int64_t gpus)
{
    struct lsf_selection rest = {self->resource, gpus, record->slots, ""};

    self->hosts.count = 0;
    if (record->particular || !queue->known || !lsf_selection_add(&rest, record->requirement) ||
        !lsf_selection_add(&rest, queue->requirement))
        return "";
    /* Each line is " REASON: HOST, HOST;". */
    for (char *line; (line = strsep(&record->reasons, "\n")) && *line;) {
        enum cause cause = cause_of(strsep(&line, ":"), self->resource, record->slots);

        if (cause == OTHER ||
            (cause == MAYBE_GPUS_OR_LIMIT && (queue->limits_hosts || users_are_limited(self))))
            continue;

        const json_t *hosts = hosts_that_meet(self, rest.text);
        for (const char *name; (name = strsep(&line, " ,;"));) {
            const json_t *host = json_object_get(hosts, name);

            if (json_integer_value(json_array_get(host, 0)) >= record->slots &&
                (cause == MAYBE_GPUS || json_is_false(json_array_get(host, 1))) &&
                !is_silent(self, name) && add_host(self, name) < 0)
                return NULL;
        }
    }
    return self->hosts.count > 0 ? self->hosts.at : "";
}

int lsf_waiting_name_all(struct lsf_waiting *self, struct listing *listing)
{
    bool waits = false;
    int result = 0;

    ARRAY_FOREACH(job, &listing->jobs)
        waits |= job->state == LISTED_WAITING;

    char *text = waits ? lsf_ask((const char *[]){"bhosts", "-w", NULL}, NULL) : NULL, *rest = text;
    self->hosts.count = 0;
    for (char *line; result == 0 && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");

        if (line && *name && !text_equal(name, "HOST_NAME"))
            result = add_host(self, name);
    }
    free(text);
    if (result == 0 && self->hosts.count &&
        !(listing->hosts = listing_keep(listing, self->hosts.at)))
        return -1;
    return result;
}

void lsf_waiting_free(struct lsf_waiting *self)
{
    json_decref(self->answers);
    json_decref(self->silent);
    array_free(&self->hosts);
}
