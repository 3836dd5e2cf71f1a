/* The collector, from its parent's side. collector.h says what passes between them. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hub/hub.h"
#include "util/command.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define MOST_FORGETS 64

/* The collector answers in turn. */
static void answer_forget(struct hub *hub, const json_t *news, const char *problem)
{
    struct request *request = hub->forgets.at[0];

    array_remove(&hub->forgets, 0, 1);
    if (problem)
        request_fail(request, 503, "%s", problem);
    else
        api_reply_forgotten(
            request,
            &(struct forgotten){field_text(news, "pseudonym"), field_integer(news, "jobs"),
                                field_integer(news, "running"), field_integer(news, "entries")},
            true);
}

void collector_link_forget(struct hub *hub, struct request *request, const char *user)
{
    char *text = json_take_text(json_pack("[s]", user));

    if (!text || !hub->line || hub->forgets.count >= MOST_FORGETS ||
        array_reserve(&hub->forgets, 1) < 0 ||
        evbuffer_add_printf(bufferevent_get_output(hub->line), "%s\n", text) < 0)
        request_fail(request, 503, "the hub cannot write to its database just now; try again");
    else
        hub->forgets.at[hub->forgets.count++] = request;
    free(text);
}

static void take_news(struct hub *hub, json_t *news, const char *live)
{
    const char *kind = field_text_or_null(news, "news"),
               *problem = field_text_or_null(news, "problem");
    size_t at = (size_t)field_integer(news, "at");
    struct member *member = at < hub->members.count ? &hub->members.at[at] : NULL;

    if (member && live) {
        members_take(hub, member, field_text_or_null(news, "name"), field_integer(news, "ledger"),
                     live);
        member->status.clock = field_integer(news, "clock_us");
    } else if (member && text_equal(kind, "failed")) {
        members_fail(member, problem);
    } else if (member && text_equal(kind, "node")) {
        members_recall(hub, member, field_text_or_null(news, "name"),
                       json_object_get(news, "devices"), field_integer(news, "pulled_us"));
    } else if (text_equal(kind, "round")) {
        hub->round_time = clock_wall();
        hub->round_length = field_integer(news, "length_us");
        policy_after_pull(hub);
    } else if (text_equal(kind, "store")) {
        TEXT_COPY(hub->store_problem.text, problem);
    } else if (text_equal(kind, "forgot") && hub->forgets.count > 0) {
        answer_forget(hub, news, problem);
    }
}

static void on_news(struct bufferevent *line, void *arg)
{
    struct hub *hub = arg;
    char *text;

    while ((text = evbuffer_readln(bufferevent_get_input(line), NULL, EVBUFFER_EOL_LF))) {
        json_t *news = hub->heading ? hub->heading : json_parse(text, strlen(text), NULL);
        bool heads = !hub->heading && text_equal(field_text_or_null(news, "news"), "live");

        if (!heads) {
            take_news(hub, news, hub->heading ? text : NULL);
            json_decref(news);
        }
        hub->heading = heads ? news : NULL;
        free(text);
    }
}

static void drop_line(struct hub *hub)
{
    while (hub->forgets.count > 0)
        answer_forget(hub, NULL, "the hub's collector stopped first; ask again");
    array_free(&hub->forgets);
    json_decref(hub->heading);
    bufferevent_free(hub->line);
    kill(hub->collector, SIGKILL);
    tasks_reap(hub->tasks, hub->collector);
    hub->heading = NULL;
    hub->line = NULL;
    hub->collector = 0;
}

/* The hub's timer starts another. */
static void on_end(struct bufferevent *line, short what, void *arg)
{
    struct hub *hub = arg;

    (void)line;
    (void)what;
    error_set(&hub->store_problem, "the hub's collector has died, and is being started again");
    log_error("%s", hub->store_problem.text);
    drop_line(hub);
}

int collector_link_open(struct hub *hub, struct error *err)
{
    struct collector_setup setup = {&hub->config,
                                    hub->list.text,
                                    hub->ledger,
                                    hub->books,
                                    {hub->node_uids[0], hub->node_uids[1]}};
    int line;
    pid_t pid =
        command_fork_connected(SOCK_STREAM, (int[]){COMMAND_SOCKET, -1, STDERR_FILENO}, &line);

    if (pid == 0)
        _exit(collector_main(&setup));
    if (pid < 0)
        return error_errno(err, "cannot start the collector");
    if (evutil_make_socket_nonblocking(line) < 0 ||
        !(hub->line = bufferevent_socket_new(hub->base, line, BEV_OPT_CLOSE_ON_FREE))) {
        error_errno(err, "cannot start the collector");
        close(line);
        tasks_reap(hub->tasks, pid);
        return -1;
    }
    hub->collector = pid;
    bufferevent_setcb(hub->line, on_news, NULL, on_end, hub);
    bufferevent_enable(hub->line, EV_READ);
    return 0;
}

/* Killing it would lose nothing, but it would leave SQLite's log unmerged. */
void collector_link_close(struct hub *hub, usec_t patience)
{
    if (!hub->line)
        return;

    struct pollfd end = {bufferevent_getfd(hub->line), 0, 0};
    usec_t deadline = clock_boot() + patience;

    shutdown(end.fd, SHUT_WR);
    /* The actor ends just now, and its SIGCHLD interrupts the wait. */
    while (poll(&end, 1, clock_ms_until(deadline)) < 0 && errno == EINTR)
        continue;
    drop_line(hub);
}
