#include "sched/listing.h"

#include "util/text.h"

#define BLOCK_SIZE (256 << 10)
/* How far the scheduler's clock may be ahead of a node's. */
#define CLOCK_SLACK (5 * SECOND)

const char *listing_keep(struct listing *listing, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 1;

    if (size == 1)
        return "";
    if (size > listing->block_left) {
        size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        char *block = array_reserve(&listing->blocks, 1) == 0 ? malloc(room) : NULL;

        if (!block)
            return NULL;
        listing->blocks.at[listing->blocks.count++] = block;
        listing->block_left = room;
    }
    /* A block fills from its end. */
    listing->block_left -= size;

    char *copy = listing->blocks.at[listing->blocks.count - 1] + listing->block_left;
    text_copy(copy, size, text);
    return copy;
}

int listing_add(struct listing *listing, const struct listed_job *job, struct error *err)
{
    static const size_t texts[] = {
        offsetof(struct listed_job, scope),     offsetof(struct listed_job, id),
        offsetof(struct listed_job, handle),    offsetof(struct listed_job, user),
        offsetof(struct listed_job, account),   offsetof(struct listed_job, qos),
        offsetof(struct listed_job, partition), offsetof(struct listed_job, kind),
        offsetof(struct listed_job, hosts),     offsetof(struct listed_job, reason),
        offsetof(struct listed_job, note),      offsetof(struct listed_job, server),
    };
    struct listed_job copy = *job;
    size_t count = listing->jobs.count;

    if (count >= LISTING_MOST_JOBS)
        return error_set(err, "the queue has more than the limit of %d GPU jobs",
                         LISTING_MOST_JOBS);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char **text = (const char **)((char *)&copy + texts[i]);
        /* Neighbours have most of their text in common. */
        const char *before =
            count ? *(const char **)((char *)&listing->jobs.at[count - 1] + texts[i]) : "";

        *text = *text && strcmp(*text, before) == 0 ? before : listing_keep(listing, *text);
        if (!*text)
            return error_memory(err);
    }
    if (array_reserve(&listing->jobs, 1) < 0)
        return error_memory(err);
    listing->jobs.at[listing->jobs.count++] = copy;
    return 0;
}

bool listing_covers(const struct listing *listing, const char *scope)
{
    /* A queue may come in parts, of which some can be missing. */
    ARRAY_FOREACH(each, &listing->scopes)
        if (text_equal(*each, scope))
            return true;
    return listing->scopes.count == 0;
}

int listing_add_scope(struct listing *listing, const char *scope, struct error *err)
{
    const char *copy = listing_keep(listing, scope);

    if (!copy || array_reserve(&listing->scopes, 1) < 0)
        return error_memory(err);
    listing->scopes.at[listing->scopes.count++] = copy;
    return 0;
}

int listing_add_node(struct listing *listing, const struct listed_node *node, struct error *err)
{
    struct listed_node copy = {listing_keep(listing, node->name), node->supply};

    return copy.name && array_put(&listing->nodes, copy) == 0 ? 0 : error_memory(err);
}

static int compare(const void *left, const void *right)
{
    const struct listed_job *a = left, *b = right;
    int order = strverscmp(a->id, b->id);

    return order ? order : strcmp(a->scope, b->scope);
}

void listing_sort(struct listing *listing)
{
    if (listing->jobs.count > 1)
        qsort(listing->jobs.at, listing->jobs.count, sizeof(*listing->jobs.at), compare);
}

const struct listed_job *listing_find(const struct listing *listing, const char *scope,
                                      const char *id)
{
    const struct listed_job *found = NULL;
    size_t low = 0, high = listing->jobs.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strverscmp(listing->jobs.at[middle].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < listing->jobs.count && text_equal(listing->jobs.at[low].id, id); low++) {
        const struct listed_job *job = &listing->jobs.at[low];

        if (*scope && *job->scope && !text_equal(job->scope, scope))
            continue;
        if (found)
            return NULL;
        found = job;
    }
    return found;
}

static bool same_owner(const struct listed_job *job, const struct job_label *label)
{
    if (job->uid != UNKNOWN && label->uid != UNKNOWN)
        return job->uid == label->uid;
    return *job->user && text_equal(job->user, label->user);
}

const struct listed_job *listing_confirm(const struct listing *listing,
                                         const struct job_label *label, usec_t start,
                                         struct error *err)
{
    const struct listed_job *job = listing_find(listing, label->scope, label->id);

    if (!job || job->state != LISTED_RUNNING)
        error_set(err, "the scheduler does not list it as running");
    else if (!same_owner(job, label))
        error_set(err, "the scheduler says that it is another user's");
    else if (!job->start || job->start > start + CLOCK_SLACK)
        error_set(err, "the scheduler lists another run of it");
    else
        return job;
    return NULL;
}

void listing_free(struct listing *listing)
{
    ARRAY_FOREACH(block, &listing->blocks)
        free(*block);
    array_free(&listing->blocks);
    array_free(&listing->scopes);
    array_free(&listing->nodes);
    array_free(&listing->jobs);
    *listing = (struct listing){0};
}
