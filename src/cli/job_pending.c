#include "cli/job_pending.h"

#include "api/pending.h"
#include "cli/client.h"
#include "sched/schedulers.h"

static const struct scheduler *named_in(const struct cli *cli, const char *target)
{
    json_t *answer;

    client_ask(&cli->server, target, NULL, CLIENT_TIMEOUT, &answer, NULL);

    const json_t *job = json_array_get(json_object_get(answer, "jobs"), 0);
    const struct scheduler *scheduler = scheduler_find(field_text(job ? job : answer, "scheduler"));
    json_decref(answer);
    return scheduler;
}

/* Only one that is known to be in use: the commands of another may take long to fail. */
static const struct scheduler *scheduler_in_use(const struct cli *cli)
{
    const struct scheduler *found = scheduler_find(cli->config.policy.scheduler);

    found = found ? found : named_in(cli, "/api/v1/queue");
    return found ? found : named_in(cli, "/api/v1/jobs?limit=1");
}

/* It asks as the caller, so the scheduler decides whose jobs it tells of. */
static void ask_scheduler(const struct cli *cli, const char *id, const char *cluster,
                          struct error *why)
{
    const struct scheduler *scheduler = strspn(id, DIGITS) > 0 ? scheduler_in_use(cli) : NULL;
    struct listing listing = {0};
    struct error err;

    if (scheduler && scheduler->list(&cli->config, &listing, &err) == 0) {
        json_t *table = pending_table(&listing, id);

        pending_explain(table, id, cluster, &viewer_of_all, why);
        json_decref(table);
    }
    listing_free(&listing);
}

json_t *job_pending_get(const struct cli *cli, const char *target, usec_t timeout, const char *id,
                        const char *cluster)
{
    struct error err;
    json_t *answer;
    int status = client_ask(&cli->server, target, NULL, timeout, &answer, &err);

    if (status == 404 && text_after(err.text, "unknown "))
        ask_scheduler(cli, id, cluster, &err);
    if (status != 200)
        cli_fail_to_ask(cli, status, &err);
    return answer;
}
