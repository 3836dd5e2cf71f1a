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

/* What follows "gpu" in an item that is about GPUs, with any version's prefix. */
static const char *after_gpu(const char *item)
{
    const char *rest = text_after(item, "gres");

    if (rest && (*rest == ':' || *rest == '/'))
        item = rest + 1;
    rest = text_after(item, "gpu");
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
