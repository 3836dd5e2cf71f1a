/* The pending jobs, and which GPUs each of them could have. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "policy/snapshot.h"
#include "util/hostlist.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_REACHES 4096 /* jobs of further sorts are left alone */

/* What the running jobs show of a place, in the scheduler's own words. */
struct seen {
    char partitions[CONFIG_TEXT_SIZE], kinds[CONFIG_TEXT_SIZE];
    bool occupied, named;
};

struct reader {
    struct snapshot *snapshot;
    struct seen *seen;       /* for each place */
    json_t *places_by_host;  /* a short name in lower case, and its places */
    json_t *reaches_by_need; /* a text made of what decides a reach, and its number */
    bool names_differ;       /* some node has another name in the scheduler */
    bool *listed;            /* for each place: it is among the present job's hosts */
};

static size_t word_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]))
        length++;
    return length;
}

static bool has_word(const char *text, const char *word, size_t length)
{
    for (; *text; text += max64((int64_t)word_length(text), 1))
        if (word_length(text) == length && strncasecmp(text, word, length) == 0)
            return true;
    return false;
}

bool policy_kind_fits(const char *kind, const char *model)
{
    /* An instance has its card's name in its own, but is asked for by its profile: "1g.10gb". */
    if (*kind && has_word(model, "MIG", 3) && !strcasestr(kind, "g."))
        return false;
    for (; *kind; kind += max64((int64_t)word_length(kind), 1))
        if (word_length(kind) && !has_word(model, kind, word_length(kind)))
            return false;
    return true;
}

static const char *short_name(char out[HOSTLIST_NAME_SIZE], const char *name)
{
    size_t length = isdigit((unsigned char)*name) ? strlen(name) : strcspn(name, ".");

    snprintf(out, HOSTLIST_NAME_SIZE, "%.*s", (int)length, name);
    for (char *c = out; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return out;
}

static int name_place(struct reader *reader, const char *host, int place)
{
    char name[HOSTLIST_NAME_SIZE];
    json_t *places = json_object_get(reader->places_by_host, short_name(name, host));

    if (!places &&
        json_object_set_new_nocheck(reader->places_by_host, name, places = json_array()) < 0)
        return -1;
    return json_array_append_new(places, json_integer(place));
}

static void note_word(char list[CONFIG_TEXT_SIZE], const char *word)
{
    if (*word && !text_in_list(list, word) && strlen(list) + strlen(word) + 2 < CONFIG_TEXT_SIZE)
        text_append(list, CONFIG_TEXT_SIZE, "%s,", word);
}

static int learn_places(struct reader *reader)
{
    const struct snapshot *snapshot = reader->snapshot;
    char ours[HOSTLIST_NAME_SIZE], theirs[HOSTLIST_NAME_SIZE];

    for (size_t i = 0; i < snapshot->sites.count; i++)
        if (name_place(reader, snapshot->sites.at[i].node, (int)i) < 0)
            return -1;
    ARRAY_FOREACH(tenancy, &snapshot->tenancies) {
        const struct subject *subject = &snapshot->subjects.at[tenancy->job];
        const struct listed_job *listed = subject->listed;

        if (tenancy->place < 0 || !listed)
            continue;

        struct seen *seen = &reader->seen[tenancy->place];
        seen->occupied = true;
        note_word(seen->partitions, subject->partition);
        if (snapshot->jobs.at[tenancy->job].share_count == 1)
            note_word(seen->kinds, listed->kind);
        if (seen->named || subject->nodes != 1 || !*listed->hosts || strpbrk(listed->hosts, ",["))
            continue;
        seen->named = true;
        if (text_equal(short_name(ours, tenancy->gpu->node), short_name(theirs, listed->hosts)))
            continue;
        reader->names_differ = true;
        if (name_place(reader, listed->hosts, tenancy->place) < 0)
            return -1;
    }
    return 0;
}

static int mark_host(const char *host, void *arg)
{
    struct reader *reader = arg;
    char name[HOSTLIST_NAME_SIZE];
    const json_t *place;
    size_t i;

    json_array_foreach(json_object_get(reader->places_by_host, short_name(name, host)), i, place)
        reader->listed[json_integer_value(place)] = true;
    return 0;
}

bool policy_lists_meet(const char *some, const char *others)
{
    char list[CONFIG_TEXT_SIZE], *rest = NULL;

    TEXT_COPY(list, some);
    for (char *word = strtok_r(list, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
        if (text_in_list(others, word))
            return true;
    return false;
}

static bool has_other_models(const struct snapshot *snapshot, size_t place)
{
    const struct site *site = &snapshot->sites.at[place];

    return (place > 0 && text_equal(site[-1].node, site->node)) ||
           (place + 1 < snapshot->sites.count && text_equal(site[1].node, site->node));
}

/* Doubt falls on the side of stopping nothing: an empty place may be within reach, and its GPUs
 * would do; an occupied one must be shown to be. */
static bool is_within_reach(const struct reader *reader, const struct listed_job *job, size_t place)
{
    const struct seen *seen = &reader->seen[place];
    bool kind_fits = policy_kind_fits(job->kind, reader->snapshot->sites.at[place].model) ||
                     text_in_list(seen->kinds, job->kind);

    if (*job->hosts && reader->listed[place])
        return kind_fits || !has_other_models(reader->snapshot, place);
    if (*job->hosts && (seen->occupied || !reader->names_differ))
        return false;
    return kind_fits && (!seen->occupied || !*job->partition ||
                         policy_lists_meet(seen->partitions, job->partition));
}

/* Returns its number; -1 when memory is short, or MOST_REACHES if the job is to be left alone. */
static int reach_of(struct reader *reader, const struct listed_job *job)
{
    struct snapshot *snapshot = reader->snapshot;
    struct policy_reach *reach;
    char *need;

    if (asprintf(&need, "%s\n%s\n%s", job->partition, job->kind, job->hosts) < 0)
        return -1;

    int next = (int)snapshot->reaches.count;
    int number = next < MOST_REACHES || json_object_get(reader->reaches_by_need, need)
                     ? json_number_for(reader->reaches_by_need, need, next)
                     : MOST_REACHES;
    free(need);
    if (number != next || number == MOST_REACHES)
        return number;

    int *places = calloc(snapshot->places.count + 1, sizeof(*places));
    if (!places || !(reach = array_push(&snapshot->reaches))) {
        free(places);
        return -1;
    }
    reach->places = places;
    memset(reader->listed, 0, snapshot->places.count * sizeof(*reader->listed));
    if (*job->hosts && hostlist_each(job->hosts, mark_host, reader, NULL) < 0)
        return number;
    for (size_t place = 0; place < snapshot->places.count; place++)
        if (is_within_reach(reader, job, place))
            places[reach->count++] = (int)place;
    return number;
}

static int by_turn(const void *left, const void *right)
{
    const struct listed_job *a = *(const struct listed_job *const *)left;
    const struct listed_job *b = *(const struct listed_job *const *)right;

    if (a->demand.tier != b->demand.tier)
        return a->demand.tier < b->demand.tier ? 1 : -1;
    if (a->priority != b->priority)
        return a->priority < b->priority ? 1 : -1;
    if (a->submit != b->submit)
        return a->submit < b->submit ? -1 : 1;
    return (a > b) - (a < b);
}

static bool needs_the_same(const struct listed_job *a, const struct listed_job *b)
{
    return a->partition == b->partition && a->kind == b->kind && a->hosts == b->hosts;
}

/* Takes the jobs that want no GPU out of those that are pending. */
static int set_bystanders_apart(struct reader *reader, const enum hold_mark *marks)
{
    struct snapshot *snapshot = reader->snapshot;
    size_t count = 0;

    ARRAY_FOREACH(each, &snapshot->pending) {
        const struct listed_job *job = *each;
        struct policy_bystander bystander = {
            {.nodes = (int)max64(min64(job->nodes, UINT16_MAX), 1), .demand = job->demand},
            (int)count};

        if (job->gpus > 0 || marks[job - snapshot->listing->jobs.at] == HOLD_OURS)
            snapshot->pending.at[count++] = job;
        else if ((bystander.job.reach = reach_of(reader, job)) < 0 ||
                 (bystander.job.reach < MOST_REACHES &&
                  array_put(&snapshot->bystanders, bystander) < 0))
            return -1;
    }
    snapshot->pending.count = count;
    return 0;
}

/* A hub may have nodes that are another scheduler's, or only for leases. Where the scheduler has
 * names of its own, an empty place may be one of its nodes. */
static void find_foreign(struct reader *reader)
{
    struct snapshot *snapshot = reader->snapshot;
    const char *hosts = text_or_empty(snapshot->listing->hosts);

    memset(reader->listed, 0, snapshot->places.count * sizeof(*reader->listed));
    ARRAY_FOREACH(node, &snapshot->listing->nodes)
        mark_host(node->name, reader);
    if (*hosts ? hostlist_each(hosts, mark_host, reader, NULL) < 0
               : !snapshot->listing->nodes.count)
        return;
    for (size_t i = 0; i < snapshot->places.count; i++) {
        struct policy_place *place = &snapshot->places.at[i];

        place->foreign = !reader->listed[i] && !reader->seen[i].occupied &&
                         (!reader->names_differ || place->free < place->total);
    }
}

static int add_nodes(struct reader *reader)
{
    struct snapshot *snapshot = reader->snapshot;
    int *listed_as = malloc((snapshot->places.count + 1) * sizeof(*listed_as));
    char name[HOSTLIST_NAME_SIZE];
    const json_t *place;
    size_t i;

    if (!listed_as)
        return -1;
    memset(listed_as, -1, snapshot->places.count * sizeof(*listed_as));
    ARRAY_FOREACH(node, &snapshot->listing->nodes)
        json_array_foreach(json_object_get(reader->places_by_host, short_name(name, node->name)), i,
                           place)
            listed_as[json_integer_value(place)] = (int)(node - snapshot->listing->nodes.at);

    int result = snapshot->listing->nodes.count ? snapshot_read_nodes(snapshot, listed_as) : 0;
    free(listed_as);
    return result;
}

static int add_waiters(struct reader *reader, const enum hold_mark *marks)
{
    struct snapshot *snapshot = reader->snapshot;
    const struct listed_job *last = NULL;
    int reach = 0;

    ARRAY_FOREACH(each, &snapshot->pending) {
        const struct listed_job *job = *each;
        enum hold_mark mark = marks[job - snapshot->listing->jobs.at];
        struct policy_waiter *waiter = array_push(&snapshot->waiters);
        struct section_match match = rules_match_of(job);

        reach = last && needs_the_same(last, job) ? reach : reach_of(reader, job);
        last = job;
        if (!waiter || reach < 0 || (waiter->user = snapshot_user(snapshot, job->user)) < 0)
            return -1;
        waiter->reach = reach == MOST_REACHES ? 0 : reach;
        waiter->gpus = (int)max64(min64(job->gpus, UINT16_MAX), 1);
        waiter->nodes = (int)max64(min64(job->nodes, waiter->gpus), 1);
        waiter->cap = rules_cap(snapshot->host->config, &match);
        waiter->demand = job->demand;
        waiter->held = mark == HOLD_OURS;
        waiter->holdable = mark == HOLD_NONE && !job->indirect && snapshot->host->scheduler->hold;
        waiter->exempt = policy_exempts(&snapshot->host->config->policy, job->user, job->account,
                                        job->partition, job->qos);
    }
    return 0;
}

int snapshot_read_queue(struct snapshot *snapshot, const enum hold_mark *marks, struct error *err)
{
    struct reader reader = {.snapshot = snapshot,
                            .seen = calloc(snapshot->places.count + 1, sizeof(struct seen)),
                            .listed = calloc(snapshot->places.count + 1, sizeof(bool)),
                            .places_by_host = json_object(),
                            .reaches_by_need = json_object()};
    /* The first reach is empty, for the jobs that are left alone. */
    bool good = reader.seen && reader.listed && reader.places_by_host && reader.reaches_by_need &&
                array_push(&snapshot->reaches) &&
                array_reserve(&snapshot->pending, snapshot->listing->jobs.count + 1) == 0;

    for (size_t i = 0; good && i < snapshot->listing->jobs.count; i++) {
        const struct listed_job *job = &snapshot->listing->jobs.at[i];

        if (marks[i] == HOLD_OURS || (job->state == LISTED_WAITING && *job->user &&
                                      (job->gpus > 0 || snapshot->listing->nodes.count)))
            snapshot->pending.at[snapshot->pending.count++] = job;
    }
    if (good)
        qsort((void *)snapshot->pending.at, snapshot->pending.count, sizeof(void *), by_turn);
    good = good && learn_places(&reader) == 0 && set_bystanders_apart(&reader, marks) == 0 &&
           add_waiters(&reader, marks) == 0 && add_nodes(&reader) == 0;
    if (good)
        find_foreign(&reader);
    free(reader.seen);
    free(reader.listed);
    json_decref(reader.places_by_host);
    json_decref(reader.reaches_by_need);
    return good ? 0 : error_memory(err);
}
