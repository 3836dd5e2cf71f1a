#include "sched/slurm/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/text.h"

#define MOST 1000000

/* The number that `text` begins with, as "2" or "2-4" does; else `otherwise`. */
static int64_t number_at(const char *text, int64_t otherwise)
{
    return strspn(text, DIGITS) ? min64(strtoll(text, NULL, 10), MOST) : otherwise;
}

/* Without any version's prefix. */
static const char *bare(const char *item)
{
    const char *rest = text_after(item, "gres");

    return rest && (*rest == ':' || *rest == '/') ? rest + 1 : item;
}

/* What follows "gpu" in an item that is about GPUs. */
static const char *after_gpu(const char *item)
{
    const char *rest = text_after(bare(item), "gpu");

    return rest && strchr(":=,(", *rest) ? rest : NULL;
}

/* A kind can begin with a digit, as "1g.5gb" does. */
static int64_t read_item(const char *rest, struct slurm_request *request)
{
    size_t length = *rest == ':' ? strcspn(rest + 1, ":=,(") : 0;
    char kind[SLURM_KIND_SIZE];

    if (length > strspn(rest + (*rest == ':'), DIGITS)) {
        snprintf(kind, sizeof(kind), "%.*s", (int)length, rest + 1);
        request->mixed |= *request->kind && !text_equal(request->kind, kind);
        TEXT_COPY(request->kind, request->mixed ? "" : kind);
        rest += 1 + length;
    }
    return *rest == ':' || *rest == '=' ? number_at(rest + 1, 1) : 1;
}

static const char *next_item(const char *list)
{
    for (bool inside = false; *list && (inside || *list != ','); list++)
        inside = *list == '(' || (inside && *list != ')');
    return list + (*list == ',');
}

int64_t slurm_request_count(const char *list, struct slurm_request *request)
{
    int64_t count = 0, total = 0;

    for (; *list; list = next_item(list)) {
        const char *rest = after_gpu(list);

        /* In a job's total, the items with a kind repeat the one without. */
        if (rest)
            *(*rest == '=' ? &total : &count) += read_item(rest, request);
    }
    return min64(total ? total : count, MOST);
}

bool slurm_request_has_others(const char *list)
{
    for (; *list; list = next_item(list))
        if (!after_gpu(list))
            return true;
    return false;
}

/* Of "nic", "nic:2", "nic:ib=2" or "scratch:100G(S:0)". Leaves in `name` all before the count. */
static int64_t read_other(const char *item, char name[SLURM_KIND_SIZE])
{
    int64_t count;

    item = bare(item);
    snprintf(name, SLURM_KIND_SIZE, "%.*s", (int)strcspn(item, ",("), item);

    char *last = strrchr(name, strchr(name, '=') ? '=' : ':');
    if (!last || size_parse(last + 1, &count, NULL) < 0)
        return 1;
    *last = '\0';
    return min64(count, INT64_C(1) << 48);
}

static int64_t count_other(const char *list, const char *wanted)
{
    char name[SLURM_KIND_SIZE];
    int64_t sum = 0;

    for (; *list && sum < INT64_C(1) << 48; list = next_item(list)) {
        int64_t count = read_other(list, name);
        const char *rest = text_after(name, wanted);

        sum += rest && strchr(":", *rest) ? count : 0;
    }
    return sum;
}

bool slurm_request_others_fit(const char *list, const char *gres, const char *used)
{
    char name[SLURM_KIND_SIZE];

    for (; *list; list = next_item(list)) {
        int64_t count = read_other(list, name);

        if (!after_gpu(list) && count > count_other(gres, name) - count_other(used, name))
            return false;
    }
    return true;
}

struct word slurm_tres_value(const char *list, const char *name_and_sign)
{
    struct word word = {""};

    for (; *list; list += *list == ',') {
        const char *value = text_after(list, name_and_sign);

        if (value)
            snprintf(word.text, sizeof(word.text), "%.*s", (int)strcspn(value, ","), value);
        list += strcspn(list, ",");
    }
    return word;
}

void slurm_request_read(const struct slurm_tres *tres, struct slurm_request *request)
{
    /* NumNodes is the most that a pending job would take; the total has the least. */
    const char *least = strstr(tres->total, "node=");
    int64_t nodes = number_at(least ? least + strlen("node=") : tres->nodes, 1);

    *request = (struct slurm_request){0};

    int64_t total = slurm_request_count(tres->total, request);
    int64_t per_job = slurm_request_count(tres->per_job, request);
    int64_t per_task = slurm_request_count(tres->per_task, request);
    int64_t per_node =
        max64(slurm_request_count(tres->per_node, request),
              slurm_request_count(tres->per_socket, request) * number_at(tres->sockets, 1));

    per_node = min64(per_node, MOST);
    request->gpus =
        total ? total
              : min64(max64(max64(per_job, per_node * nodes), per_task * number_at(tres->tasks, 1)),
                      MOST);
    request->nodes = per_node * nodes == request->gpus ? nodes : 0;
}
