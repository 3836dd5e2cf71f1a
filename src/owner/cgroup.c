#include "owner/cgroup.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "owner/schedulers.h"
#include "util/array.h"
#include "util/text.h"
#include "util/user.h"

#define HASH_LENGTH 64
#define MOST_PARTS  24
#define LOOKAHEAD   3

/* One line, with its path cut into components. Empty ones follow the last. */
struct line {
    struct cgroup whole;
    char cut[CGROUP_PATH_SIZE];
    const char *part[MOST_PARTS + LOOKAHEAD];
    size_t count;
};

bool cgroup_name_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);

    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

int64_t cgroup_name_number(const char *name, const char *prefix, const char *suffix)
{
    const char *digits = text_after(name, prefix);
    size_t length = digits ? strspn(digits, DIGITS) : 0;

    if (length == 0 || length > 10 || !text_equal(digits + length, suffix))
        return -1;
    int64_t number = strtoll(digits, NULL, 10);
    return number <= UINT32_MAX ? number : -1;
}

/* Whether a name is exactly PREFIX, a container's id, and perhaps ".scope". */
static bool hashed(const char *name, const char *prefix)
{
    const char *hash = text_after(name, prefix);

    return hash && strspn(hash, DIGITS "abcdef") == HASH_LENGTH &&
           (!hash[HASH_LENGTH] || text_equal(hash + HASH_LENGTH, ".scope"));
}

static bool is_users(const char *name)
{
    return cgroup_name_number(name, "user-", ".slice") >= 0 ||
           cgroup_name_number(name, "user@", ".service") >= 0;
}

/* As match_cgroup() of a scheduler. */
static int match_container(const char *const *part, struct cgroup_place *place)
{
    static const char *const runtimes[] = {
        "docker-", "libpod-", "libpod-payload-", "cri-containerd-", "crio-",
    };
    int length = 0;

    if ((text_equal(part[0], "docker") && hashed(part[1], "")) ||
        (text_equal(part[0], "libpod_parent") && hashed(part[1], "libpod-")))
        length = 2;
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (hashed(part[0], runtimes[i]))
            length = 1;
    if (text_equal(part[0], "kubepods")) {
        int pod = text_after(part[1], "pod") ? 1 : 2;

        if (text_after(part[pod], "pod") &&
            (hashed(part[pod + 1], "") || hashed(part[pod + 1], "crio-")))
            length = pod + 2;
    }
    const char *colon = strrchr(part[0], ':'); /* SLICE:RUNTIME:ID */
    if (colon && strstr(part[0], ".slice:") && hashed(colon, ":"))
        length = 1;
    if (length)
        TEXT_COPY(place->id, part[length - 1]);
    return length;
}

/* Names that only root gives out. ".." leads out of our own cgroup namespace. */
static bool is_systems(const char *name)
{
    return cgroup_name_ends(name, ".slice") || text_equal(name, "..");
}

static void lead_to(const struct line *line, size_t count, struct cgroup *cgroup)
{
    const char *last = line->part[count - 1];

    *cgroup = line->whole;
    cgroup->path[(size_t)(last - line->cut) + strlen(last)] = '\0';
}

/* The outermost claim wins, except that a scheduler may itself run in a container. */
static void judge_line(const struct line *line, cgroup_vouch_fn *vouch, struct cgroup_place *place)
{
    bool plain = true;

    for (size_t i = 0; i < line->count && !is_users(line->part[i]); i++) {
        const char *const *part = line->part + i;
        struct cgroup_place claim = {.kind = OWNER_JOB, .uid = NO_UID};
        const char *service = NULL;
        int length = 0;

        for (size_t row = 0; !length && owner_schedulers[row]; row++) {
            const struct scheduler_owners *it = owner_schedulers[row];

            if (it->match_cgroup && (length = it->match_cgroup(part, &claim)) > 0) {
                claim.scheduler = it->name;
                service = it->service;
            }
        }
        if (!length && place->kind == OWNER_USER) {
            claim.kind = OWNER_CONTAINER;
            length = match_container(part, &claim);
        }
        if (length > 0) {
            /* Any other service may have been delegated to the user that it runs as. */
            if (cgroup_name_ends(part[0], ".service") && !text_equal(part[0], service))
                plain = false;
            lead_to(line, i + (size_t)length, &claim.job);
            if (!plain && !vouch(&claim.job))
                return;
            *place = claim;
        }
        if (place->kind == OWNER_JOB || length < 0)
            return;
        plain = plain && is_systems(part[0]);
    }
}

/* Cuts up "NUMBER:CONTROLLERS:PATH". Of a very long path only the first components are kept. */
static bool split_line(const char *text, size_t length, struct line *line)
{
    static const char deleted[] = " (deleted)"; /* a zombie's cgroup may have gone */
    const char *end = text + length, *first = memchr(text, ':', length);
    const char *second = first ? memchr(first + 1, ':', (size_t)(end - first - 1)) : NULL;
    char *path = line->whole.path, *rest;

    if (!second || second[1] != '/' || second - first > (long)sizeof(line->whole.controllers))
        return false;
    memset(&line->whole, 0, sizeof(line->whole));
    memcpy(line->whole.controllers, first + 1, (size_t)(second - first - 1));
    memcpy(path, second + 1, (size_t)min64(end - second - 1, CGROUP_PATH_SIZE - 1));
    if (end - second > CGROUP_PATH_SIZE)
        *strrchr(path, '/') = '\0';
    else if (cgroup_name_ends(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';

    memcpy(line->cut, path, sizeof(line->cut));
    line->count = 0;
    for (char *part = strtok_r(line->cut, "/", &rest); part && line->count < MOST_PARTS;
         part = strtok_r(NULL, "/", &rest))
        line->part[line->count++] = part;
    for (size_t i = line->count; i < COUNT_OF(line->part); i++)
        line->part[i] = "";
    return true;
}

bool cgroup_counts_cpu(const struct cgroup *cgroup)
{
    return *cgroup->path && (!*cgroup->controllers || text_in_list(cgroup->controllers, "cpuacct"));
}

static void merge(struct cgroup_place *place, const struct cgroup_place *other)
{
    if (place->kind != OWNER_JOB) {
        if (other->kind == OWNER_JOB || place->kind == OWNER_USER)
            *place = *other;
    } else if (text_equal(place->scheduler, other->scheduler) && text_equal(place->id, other->id) &&
               !cgroup_counts_cpu(&place->job) && cgroup_counts_cpu(&other->job)) {
        place->job = other->job;
    }
}

void cgroup_parse(const char *text, cgroup_vouch_fn *vouch, struct cgroup_place *place)
{
    static const struct cgroup_place nowhere = {.kind = OWNER_USER, .uid = NO_UID};

    *place = nowhere;
    while (*text) {
        size_t length = strcspn(text, "\n");
        struct cgroup_place found = nowhere;
        struct line line;

        if (split_line(text, length, &line)) {
            judge_line(&line, vouch, &found);
            merge(place, &found);
        }
        text += length + (text[length] == '\n');
    }
}
