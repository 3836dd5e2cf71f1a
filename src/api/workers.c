#include <stdio.h>

#include "api/api.h"
#include "util/json.h"
#include "util/units.h"

#define QUEUED_PER_USER 32

void worker_print(int status, json_t *answer, const struct error *err)
{
    json_t *body = status == 200 ? answer : server_error_json(err->text);

    if (status == 404) {
        json_object_update(body, answer);
        json_decref(answer);
    }

    char *text = json_is_string(body) ? NULL : json_write(body);

    if (json_is_string(body))
        printf("%d\n%s", status, json_string_value(body));
    else if (text)
        printf("%d\n%s\n", status, text);
    /* The answer ends here, and not when all this has been freed. */
    fclose(stdout);
    free(text);
    json_decref(body);
}

static void work(void *arg)
{
    const struct worker_slot *worker = arg;

    worker->workers->work(worker->workers->api, worker->request);
}

static bool is_whole(struct evbuffer *body)
{
    size_t length = evbuffer_get_length(body);
    struct evbuffer_ptr last;
    char end = 0;

    return length > 0 && evbuffer_ptr_set(body, &last, length - 1, EVBUFFER_PTR_SET) == 0 &&
           evbuffer_copyout_from(body, &last, &end, 1) == 1 && end == '\n';
}

static const char *type_of(struct evbuffer *body)
{
    char first = 0;

    evbuffer_copyout(body, &first, 1);
    return first == '{' ? "application/json" : "text/csv; charset=utf-8";
}

static void dispatch(struct workers *workers);

static void on_answer(struct evbuffer *output, void *arg)
{
    struct worker_slot *worker = arg;
    char *line = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    int64_t status;

    if (line && integer_parse(line, 200, 599, &status, NULL) == 0 && is_whole(output))
        request_reply_as(worker->request, (int)status, type_of(output), output);
    else if (output)
        request_fail(worker->request, 500, "the query's process failed");
    else
        request_fail(worker->request, 503, "the query ran past the limit of %s or %d MiB%s",
                     duration_format(WORKER_TIME).text, TASK_OUTPUT_LIMIT >> 20,
                     worker->request->post ? "" : "; narrow it");
    free(line);
    worker->request = NULL;
    dispatch(worker->workers);
}

/* A free one, unless that client has one already. A page asks several things at once, so over TCP
 * it may have a second, if that leaves two for others. */
static struct worker_slot *worker_for(struct workers *workers, const struct request *request)
{
    struct worker_slot *free_one = NULL;
    int own = 0, unused = 0;

    for (struct worker_slot *worker = workers->running; worker < workers->running + WORKERS;
         worker++) {
        free_one = worker->request ? free_one : worker;
        unused += !worker->request;
        own += worker->request && worker->request->share == request->share;
    }
    return own == 0 || (own == 1 && request->uid == NO_UID && unused > 2) ? free_one : NULL;
}

static void dispatch(struct workers *workers)
{
    for (size_t i = 0; i < workers->queue.count;) {
        struct request *request = workers->queue.at[i];
        struct worker_slot *worker = worker_for(workers, request);

        if (!worker) {
            i++;
            continue;
        }
        array_remove(&workers->queue, i, 1);
        if (request_is_abandoned(request)) {
            request_fail(request, 503, "the client has gone");
            continue;
        }
        *worker = (struct worker_slot){workers, request};
        if (task_start(workers->api->tasks, work, on_answer, worker, WORKER_TIME) < 0) {
            worker->request = NULL;
            request_fail(request, 503, "cannot start a process for the query");
        }
    }
}

void workers_submit(struct request *request, void *arg)
{
    struct workers *workers = arg;
    struct request **place;
    int queued = 0;

    ARRAY_FOREACH(other, &workers->queue)
        queued += (*other)->share == request->share;
    if (queued >= QUEUED_PER_USER || !(place = array_push(&workers->queue))) {
        request_fail(request, 429, "too many queries are waiting; the limit is %d for one user",
                     QUEUED_PER_USER);
        return;
    }
    *place = request;
    dispatch(workers);
}

void workers_stop(struct workers *workers)
{
    for (int i = 0; i < WORKERS; i++)
        if (workers->running[i].request)
            request_fail(workers->running[i].request, 503, "the daemon is stopping");
    ARRAY_FOREACH(request, &workers->queue)
        request_fail(*request, 503, "the daemon is stopping");
    array_free(&workers->queue);
}
