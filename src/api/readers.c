#include "api/readers.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/file.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define READERS          4 /* at once */
#define QUEUED_PER_USER  32
#define QUERY_TIME_LIMIT (30 * SECOND)

struct reader {
    struct readers *readers;
    struct request *request; /* NULL if it is free */
};

struct own_query {
    const char *path;
    void (*done)(struct evbuffer *output, void *arg);
    void *arg;
};

struct readers {
    struct own_query own;
    struct readers_setup setup;
    struct reader running[READERS];
    ARRAY(struct request *) queue;
};

/* The child's input is this, and then JSON. Its arguments would show in `ps`. */
struct reader_input {
    struct config config;
    struct viewer viewer;
    char node[NODE_NAME_SIZE], ledger[PATH_MAX];
};

/* Prints the status on a line, and then the body. */
int readers_main(struct store *(*open_to_read)(const char *ledger, struct error *err))
{
    static struct reader_input input;
    struct source source = {NULL, &input.config, input.node, &input.viewer, NULL, false};
    json_t *order = fread(&input, sizeof(input), 1, stdin) == 1 ? json_loadf(stdin, 0, NULL) : NULL;
    const char *path, *query;
    json_t *answer = NULL;
    struct error err;
    int status = 503;

    if (!order || json_unpack(order, "[s,s,o]", &path, &query, &source.context) < 0) {
        json_decref(order);
        return 2;
    }
    if ((source.store = open_to_read(input.ledger, &err)))
        status = queries_answer(&source, path, query, &answer, &err);
    store_close(source.store);
    if (status != 200)
        answer = server_error_json(err.text);

    char *text = json_write(answer);
    if (text)
        printf("%d\n%s\n", status, text);
    /* The answer ends here, and not when all this has been freed. */
    fclose(stdout);
    free(text);
    json_decref(answer);
    json_decref(order);
    return 0;
}

/* SQLite's state must not be used across a fork, so the child begins anew. */
static void become_reader(void *arg)
{
    const struct reader *reader = arg;
    const struct readers_setup *setup = &reader->readers->setup;
    struct reader_input input = {.config = *setup->config, .viewer = reader->request->viewer};
    json_t *order = json_pack("[s,s,o]", reader->request->path, reader->request->query,
                              setup->context(setup->arg));
    char *text = json_write(order);
    int fd = file_anonymous();

    TEXT_COPY(input.node, setup->node);
    snprintf(input.ledger, sizeof(input.ledger), "%s", setup->ledger);
    setpriority(PRIO_PROCESS, 0, 5);
    if (fd >= 0 && text && file_write_all(fd, &input, sizeof(input)) == 0 &&
        file_write_all(fd, text, strlen(text)) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
        dup2(fd, STDIN_FILENO) >= 0)
        execl("/proc/self/exe", setup->program, READER_FLAG, (char *)NULL);
    free(text);
}

static bool is_whole(struct evbuffer *body)
{
    size_t length = evbuffer_get_length(body);
    struct evbuffer_ptr last;
    char end = 0;

    return length > 0 && evbuffer_ptr_set(body, &last, length - 1, EVBUFFER_PTR_SET) == 0 &&
           evbuffer_copyout_from(body, &last, &end, 1) == 1 && end == '\n';
}

static void dispatch(struct readers *readers);

static void on_answer(struct evbuffer *output, void *arg)
{
    struct reader *reader = arg;
    char *line = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    int64_t status;

    if (line && integer_parse(line, 200, 599, &status, NULL) == 0 && is_whole(output))
        request_reply_text(reader->request, (int)status, output);
    else if (output)
        request_fail(reader->request, 500, "the query's process failed");
    else
        request_fail(reader->request, 503,
                     "the query ran past the limit of %s or %d MiB; narrow it",
                     duration_format(QUERY_TIME_LIMIT).text, TASK_OUTPUT_LIMIT >> 20);
    free(line);
    reader->request = NULL;
    dispatch(reader->readers);
}

/* A free reader, unless that client has one already. A page asks several things at once, so over
 * TCP it may have a second, if that leaves two for others. */
static struct reader *reader_for(struct readers *readers, const struct request *request)
{
    struct reader *free_one = NULL;
    int own = 0, unused = 0;

    for (struct reader *reader = readers->running; reader < readers->running + READERS; reader++) {
        free_one = reader->request ? free_one : reader;
        unused += !reader->request;
        own += reader->request && reader->request->share == request->share;
    }
    return own == 0 || (own == 1 && request->uid == NO_UID && unused > 2) ? free_one : NULL;
}

static void dispatch(struct readers *readers)
{
    for (size_t i = 0; i < readers->queue.count;) {
        struct request *request = readers->queue.at[i];
        struct reader *reader = reader_for(readers, request);

        if (!reader) {
            i++;
            continue;
        }
        array_remove(&readers->queue, i, 1);
        if (request_is_abandoned(request)) {
            request_fail(request, 503, "the client has gone");
            continue;
        }
        *reader = (struct reader){readers, request};
        if (task_start(readers->setup.tasks, become_reader, on_answer, reader, QUERY_TIME_LIMIT) <
            0) {
            reader->request = NULL;
            request_fail(request, 503, "cannot start a process for the query");
        }
    }
}

void readers_submit(struct readers *readers, struct request *request)
{
    struct request **place;
    int queued = 0;

    ARRAY_FOREACH(other, &readers->queue)
        queued += (*other)->share == request->share;
    if (queued >= QUEUED_PER_USER || !(place = array_push(&readers->queue))) {
        request_fail(request, 429, "too many queries are waiting; the limit is %d for one user",
                     QUEUED_PER_USER);
        return;
    }
    *place = request;
    dispatch(readers);
}

static void become_own_reader(void *arg)
{
    struct readers *readers = arg;
    struct request request = {
        .path = readers->own.path, .query = "", .viewer = {.admin = true, .sees_all = true}};

    become_reader(&(struct reader){readers, &request});
}

static void on_own_answer(struct evbuffer *output, void *arg)
{
    struct readers *readers = arg;

    readers->own.done(output, readers->own.arg);
}

void readers_run(struct readers *readers, const char *path,
                 void (*done)(struct evbuffer *output, void *arg), void *arg)
{
    readers->own = (struct own_query){path, done, arg};
    if (task_start(readers->setup.tasks, become_own_reader, on_own_answer, readers,
                   QUERY_TIME_LIMIT) < 0)
        done(NULL, arg);
}

struct readers *readers_create(const struct readers_setup *setup)
{
    struct readers *readers = calloc(1, sizeof(*readers));

    if (readers)
        readers->setup = *setup;
    return readers;
}

void readers_destroy(struct readers *readers)
{
    if (!readers)
        return;
    for (int i = 0; i < READERS; i++)
        if (readers->running[i].request)
            request_fail(readers->running[i].request, 503, "the daemon is stopping");
    ARRAY_FOREACH(request, &readers->queue)
        request_fail(*request, 503, "the daemon is stopping");
    array_free(&readers->queue);
    free(readers);
}
