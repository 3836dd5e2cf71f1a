/* SQLite's state must not be used across a fork, so the child that reads the store begins anew. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/api.h"
#include "api/job_now.h"
#include "api/pending.h"
#include "util/file.h"
#include "util/json.h"
#include "util/text.h"

/* The child's input is this, and then JSON. Its arguments would show in `ps`. */
struct reader_input {
    struct config config;
    struct viewer viewer;
    char node[NODE_NAME_SIZE], ledger[PATH_MAX];
    struct error ledger_problem;
};

int readers_main(struct store *(*open_to_read)(const char *ledger, struct error *err))
{
    static struct reader_input input;
    struct source source = {NULL, &input.config, input.node, &input.viewer,
                            .ledger_problem = input.ledger_problem.text};
    json_t *order = fread(&input, sizeof(input), 1, stdin) == 1 ? json_parse_file(stdin) : NULL;
    const char *path, *query;
    json_t *answer = NULL;
    struct error err;
    int status = 503;

    if (!order || json_unpack(order, "[s,s,o,o,o]", &path, &query, &source.fresh_nodes,
                              &source.unmeasured, &source.pending) < 0) {
        json_decref(order);
        return 2;
    }
    if ((source.store = open_to_read(input.ledger, &err)))
        status = queries_answer(&source, path, query, &answer, &err);
    store_close(source.store);
    worker_print(status, answer, &err);
    json_decref(order);
    return 0;
}

static json_t *fresh_nodes(const struct live *live)
{
    struct object fresh = object_new();

    ARRAY_FOREACH(node, &live->nodes)
        if (!(*node)->stale)
            object_set(&fresh, (*node)->name, json_true());
    return object_done(&fresh);
}

void readers_work(const struct api *api, const struct request *request)
{
    struct reader_input input = {.config = *api->config, .viewer = request->viewer};
    char id[JOB_TEXT_SIZE] = "";
    struct live live;

    if (api_gather(api, &live, false) < 0)
        return;
    parameters_path_id(request->path, id, NULL);

    char *text =
        json_take_text(json_pack("[s,s,o,o,o]", request->path, request->query,
                                 api->is_hub ? fresh_nodes(&live) : json_null(),
                                 job_now_unmeasured(&live), pending_select(live.pending, id)));
    int fd = file_anonymous();
    TEXT_COPY(input.node, api->name);
    TEXT_COPY(input.ledger_problem.text, live.ledger_problem);
    snprintf(input.ledger, sizeof(input.ledger), "%s", api->ledger);
    setpriority(PRIO_PROCESS, 0, 5);
    if (fd >= 0 && text && file_write_all(fd, &input, sizeof(input)) == 0 &&
        file_write_all(fd, text, strlen(text)) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
        dup2(fd, STDIN_FILENO) >= 0)
        execl("/proc/self/exe", api->is_hub ? "gputally-hub" : "gputallyd", READER_FLAG,
              (char *)NULL);
    free(text);
}
