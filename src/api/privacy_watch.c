#include "api/privacy_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define FIRST_WAIT  (2 * SECOND)
#define ASKING_TIME (30 * SECOND)
#define PERIOD      (10 * MINUTE) /* every node asks, and perhaps one accounting server */
#define MARK_FILE   "was-private"

struct answer {
    enum job_privacy privacy;
    struct error why;
};

struct privacy_watch {
    struct tasks *tasks;
    struct config *config;
    struct event *timer;
    usec_t pause;                  /* before the next try, after a failure */
    bool asking, outdated;         /* the answer that is coming is to an earlier question */
    char in_use[CONFIG_TEXT_SIZE]; /* schedulers' names */

    struct answer scheduler, nodes;
    struct error failure; /* of the last question; else empty */
    bool keeps_answer;    /* through a failure: a server that is down changes no setting */

    /* After a restart the scheduler may not be found at first, while the books are there. */
    char mark[PATH_MAX];
    bool marked;

    struct error reason, problem;
};

static void set_mark(struct privacy_watch *watch, bool wanted)
{
    if (wanted == watch->marked || !watch->mark[0])
        return;
    watch->marked = wanted;

    int fd = wanted ? open(watch->mark, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    if (wanted ? fd < 0 : unlink(watch->mark) < 0)
        log_warning("cannot %s %s: %s", wanted ? "make" : "remove", watch->mark, strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* For `private = auto`. */
static bool follow(struct privacy_watch *watch)
{
    bool absent = watch->scheduler.privacy == JOBS_NO_SCHEDULER;
    const struct answer *answer = absent ? &watch->nodes : &watch->scheduler;

    if (answer->privacy == JOBS_SHOWN || answer->privacy == JOBS_HIDDEN)
        set_mark(watch, answer->privacy == JOBS_HIDDEN);
    if (!absent) {
        watch->reason = answer->why;
        watch->problem = answer->privacy == JOBS_UNKNOWN ? answer->why : watch->failure;
        return answer->privacy != JOBS_SHOWN;
    }
    if (answer->privacy == JOBS_HIDDEN)
        watch->problem = answer->why;
    else if (watch->marked)
        error_set(&watch->problem, "the site was private, and no scheduler can be asked here now");
    error_set(&watch->reason, "%s",
              *watch->problem.text ? watch->problem.text : "no scheduler here hides jobs");
    return *watch->problem.text;
}

static void decide(struct privacy_watch *watch)
{
    int setting = watch->config->privacy.setting;
    bool private = setting == PRIVATE_YES;

    watch->problem.text[0] = '\0';
    if (setting == PRIVATE_AUTO) {
        private = follow(watch);
    } else {
        error_set(&watch->reason, "the configuration has private = %s", private ? "yes" : "no");
        set_mark(watch, private && watch->marked);
    }
    if (setting == PRIVATE_AUTO && private != watch->config->privacy.private)
        log_info("users now see %s: %s", private ? "only their own jobs" : "all jobs",
                 watch->reason.text);
    watch->config->privacy.private = private;
}

static void ask_in_child(void *arg)
{
    const struct privacy_watch *watch = arg;
    struct answer answer = {0};

    answer.privacy = schedulers_privacy(watch->config, watch->in_use, &answer.why);
    file_write_all(STDOUT_FILENO, &answer, sizeof(answer));
}

static void take_answer(struct privacy_watch *watch, const struct answer *answer)
{
    bool failed = answer->privacy == JOBS_UNKNOWN;

    if (failed && !watch->failure.text[0])
        log_warning("cannot learn whether the scheduler hides jobs: %s; will keep trying",
                    answer->why.text);
    watch->failure = failed ? answer->why : (struct error){""};
    if (!failed || !watch->keeps_answer) {
        watch->scheduler = *answer;
        watch->keeps_answer = answer->privacy == JOBS_SHOWN || answer->privacy == JOBS_HIDDEN;
    }
    watch->pause = failed ? min64(max64(2 * watch->pause, SECOND), PERIOD) : 0;
    timer_set(watch->timer, failed ? watch->pause : PERIOD);
    decide(watch);
}

static void on_answer(struct evbuffer *output, void *arg)
{
    struct privacy_watch *watch = arg;
    struct answer answer;

    watch->asking = false;
    if (!output || evbuffer_remove(output, &answer, sizeof(answer)) != (int)sizeof(answer))
        answer = (struct answer){JOBS_UNKNOWN, {"its files or its commands did not answer"}};
    if (watch->outdated)
        timer_set(watch->timer, 0);
    else
        take_answer(watch, &answer);
}

void privacy_watch_ask_again(struct privacy_watch *watch)
{
    watch->outdated = watch->asking;
    if (watch->asking || watch->config->privacy.setting != PRIVATE_AUTO)
        return;
    watch->asking = task_start(watch->tasks, ask_in_child, on_answer, watch, ASKING_TIME) == 0;
    if (!watch->asking)
        take_answer(watch, &(struct answer){JOBS_UNKNOWN, {"cannot start a process to ask it"}});
}

static void on_timer(evutil_socket_t fd, short what, void *watch)
{
    (void)fd, (void)what;
    privacy_watch_ask_again(watch);
}

static void forget_answer(struct privacy_watch *watch)
{
    watch->scheduler = (struct answer){JOBS_UNKNOWN, {"the scheduler is being asked"}};
    watch->keeps_answer = false;
}

void privacy_watch_reload(struct privacy_watch *watch)
{
    /* The last answer serves until the next, unless it is from before `auto` was set. */
    if (watch->config->privacy.setting != PRIVATE_AUTO)
        forget_answer(watch);
    watch->keeps_answer = false;
    watch->pause = 0;
    privacy_watch_ask_again(watch);
    decide(watch);
}

void privacy_watch_note_scheduler(struct privacy_watch *watch, const char *name)
{
    const struct scheduler *scheduler = scheduler_find(name);

    if (!scheduler || !scheduler->privacy || text_in_list(watch->in_use, name))
        return;
    text_append(watch->in_use, sizeof(watch->in_use), " %s", name);
    if (watch->keeps_answer)
        return;
    forget_answer(watch);
    privacy_watch_reload(watch);
}

void privacy_watch_note_nodes(struct privacy_watch *watch, enum job_privacy nodes, const char *node)
{
    watch->nodes.privacy = nodes;
    if (nodes == JOBS_HIDDEN)
        error_set(&watch->nodes.why,
                  "node %s is private, and the hub's machine has no scheduler to ask", node);
    decide(watch);
}

const char *privacy_watch_problem(const struct privacy_watch *watch)
{
    return watch->problem.text;
}

json_t *privacy_watch_json(const struct privacy_watch *watch)
{
    return json_pack("{s:b, s:o, s:o}", "private", watch->config->privacy.private, "reason",
                     json_text(watch->reason.text), "problem", json_text(watch->problem.text));
}

struct privacy_watch *privacy_watch_create(struct event_base *base, struct tasks *tasks,
                                           struct config *config, const char *folder)
{
    struct privacy_watch *watch = calloc(1, sizeof(*watch));

    if (!watch || !(watch->timer = evtimer_new(base, on_timer, watch))) {
        free(watch);
        return NULL;
    }
    watch->tasks = tasks;
    watch->config = config;
    if (folder)
        snprintf(watch->mark, sizeof(watch->mark), "%s/" MARK_FILE, folder);
    watch->marked = folder && access(watch->mark, F_OK) == 0;
    forget_answer(watch);
    privacy_watch_ask_again(watch);
    if (watch->asking)
        tasks_wait_for_latest(tasks, FIRST_WAIT);
    decide(watch);
    return watch;
}

void privacy_watch_destroy(struct privacy_watch *watch)
{
    if (watch)
        event_free(watch->timer);
    free(watch);
}
