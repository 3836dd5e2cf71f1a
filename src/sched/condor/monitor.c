/* gputally condor monitor: the startd's cron job. It tells the daemon which job each starter runs,
 * and tells the startd the daemon's figures, or why there are none. */
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/event.h"
#include "cli/client.h"
#include "sched/condor/classad.h"
#include "sched/condor/cli.h"
#include "sched/condor/figures.h"
#include "sched/condor/monitor.h"
#include "util/log.h"
#include "util/text.h"

#define POLL_WAIT        (2 * SECOND) /* the daemon answers sooner when it has news */
#define QUICK_PERIOD     (400 * MSEC) /* while there is no daemon to say that a job has come */
#define ANSWER_TIME      (2500 * MSEC)
#define PRINT_PERIOD     (5 * SECOND)
#define SLOTS_PERIOD     (5 * MINUTE)
#define STARTD_GRACE     (15 * SECOND) /* a startd runs its cron jobs before it answers */
#define STARTD_READ_TIME (300 * MSEC)
#define EVENTS_AT_ONCE   16

struct monitor {
    const char *socket;
    bool ledger_only;
    struct condor_settings settings;
    struct condor_slots slots;
    struct condor_runs runs;
    struct machine machine;

    json_t *answer; /* the daemon's last, or NULL */
    struct error silence;
    json_int_t seen, instance;
    size_t devices; /* that the daemon knew when it was last told of the jobs */

    usec_t slots_at, print_at;
    usec_t unanswered_since; /* by the startd; 0 if it answered */
    struct error startd_problem;
    struct error said; /* the problem last published */
    bool said_any;
};

static void ask_startd(struct monitor *it)
{
    usec_t now = clock_boot();

    if (now < it->slots_at && !condor_runs_need_names(&it->runs))
        return;

    bool answered = condor_slots_ask(&it->slots, &it->settings, &it->startd_problem) == 0;
    condor_runs_name(&it->runs, answered ? &it->slots : NULL);
    if (answered || !it->unanswered_since)
        it->unanswered_since = answered ? 0 : now;
    it->slots_at =
        now + (answered ? SLOTS_PERIOD : min64(now - it->unanswered_since, STARTD_GRACE));
    it->print_at = answered ? 0 : it->print_at;
}

/* Returns false if the daemon should be told again later. */
static bool tell(const struct monitor *it, const struct condor_run *run)
{
    struct job_event event;
    json_t *answer = NULL;
    struct error err;

    event_prepare(&event, run->end ? EVENT_END : EVENT_BEGIN);
    event.wall += (run->end ? run->end : run->starter.start) - event.boot;
    event.boot = run->end ? run->end : run->starter.start;
    condor_run_facts(run, &event.facts);

    json_t *body = event_to_json(&event);
    int status = body ? client_request(it->socket, run->end ? "/api/v1/end" : "/api/v1/begin", body,
                                       ANSWER_TIME, &answer, &err)
                      : -1;
    json_decref(body);
    json_decref(answer);
    if (status == 400)
        log_warning("job %s is not in the ledger: %s", run->job.id, err.text);
    return status == 200 || status == 400;
}

/* Returns whether there is more to tell at once. */
static bool tell_daemon(struct monitor *it)
{
    int told = 0;

    ARRAY_FOREACH(run, &it->runs.all) {
        if (run->told || !run->wanted || !run->gpus)
            continue;
        if (!it->answer || told++ == EVENTS_AT_ONCE || !(run->told = tell(it, run)))
            break;
    }
    return told > EVENTS_AT_ONCE;
}

static void poll_daemon(struct monitor *it, usec_t wait)
{
    json_t *body = json_pack("{s:I, s:I}", "seen", it->seen, "wait_ms", (json_int_t)(wait / MSEC));
    usec_t timeout = it->answer || !it->seen ? wait + ANSWER_TIME : QUICK_PERIOD;

    json_decref(it->answer);
    it->answer = NULL;
    if (!body)
        error_memory(&it->silence);
    else if (client_request(it->socket, "/api/v1/condor/poll", body, timeout, &it->answer,
                            &it->silence) < 0 &&
             errno == ETIMEDOUT)
        error_set(&it->silence, "gputallyd does not answer on %s", it->socket);
    json_decref(body);
    machine_take(&it->machine, it->answer, it->silence.text);
    if (it->answer)
        it->seen = field_integer(it->answer, "news");

    /* A daemon that was away may have missed an end, and one that lacked a GPU, a hold. */
    json_int_t instance = field_integer(it->answer, "instance");
    ARRAY_FOREACH(run, &it->runs.all) {
        run->told &= instance == it->instance && it->machine.count == it->devices;
        run->wanted |= field_find(it->answer, "runs", "run", run->job.run) != NULL;
    }
    it->instance = instance;
    it->devices = it->machine.count;
}

/* The starter's own folder, if the job's user can change nothing on the way to it; or -1. */
static int open_private_folder(const char *execute, pid_t starter)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof(path), "%s/dir_%d", execute, (int)starter);

    int top = open(path, flags), folder = -1;
    if (top < 0)
        return -1;
    if (fstat(top, &st) == 0 && (st.st_uid == 0 || st.st_uid == geteuid()) &&
        !(st.st_mode & (S_IWGRP | S_IWOTH)))
        folder = openat(top, "htcondor", flags);
    close(top);
    return folder;
}

/* Each slot can have an EXECUTE of its own, as SLOT2_EXECUTE. */
static bool deposit(const struct monitor *it, const struct condor_run *run, const char *text)
{
    ARRAY_FOREACH(setting, &it->settings.all) {
        const char *tail = strrchr(setting->name, '_');
        int folder = strcasecmp(tail ? tail + 1 : setting->name, "EXECUTE") == 0
                         ? open_private_folder(setting->value, run->starter.pid)
                         : -1;

        if (folder < 0)
            continue;
        bool done = figures_deposit(folder, text) == 0;
        close(folder);
        return done;
    }
    return false;
}

/* Until the startd has read a block, it may replace the starter's file with older figures. */
static void await_startd(void)
{
    usec_t deadline = clock_boot() + STARTD_READ_TIME;
    int unread;

    while (ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread > 0 && clock_boot() < deadline)
        usleep(2 * MSEC);
}

/* A tag for each slot, and not for each job, since the startd keeps every tag's last block. It
 * asks for no update, which would rewrite the files of other jobs that are just ending. */
static void print_run(const struct monitor *it, struct condor_run *run, bool due)
{
    const json_t *report = field_find(it->answer, "runs", "run", run->job.run);
    const json_t *figures = json_object_get(report, "figures");
    int64_t final = field_integer(report, "final_news");
    char text[FIGURES_TEXT_SIZE], slot[sizeof(run->job.slot) + 4], name[sizeof(slot)];

    if (run->end && run->shown)
        printf("SlotMergeConstraint = false\n- GPUTally_%s\n", run->job.slot);
    run->shown &= !run->end;
    /* Final figures stand while the starter sends the job's output home, daemon or no daemon. */
    if (run->end || !run->gpus || !*run->gpus || (run->shown_final && !report) ||
        (run->shown && final == run->shown_final && !due))
        return;
    figures_format(figures, run->start_date, text);
    snprintf(name, sizeof(name), "%s@", run->job.slot);
    printf("SlotMergeConstraint = substr(TARGET.Name, 0, %zu) =?= %s && TARGET.JobId =?= \"%s\" && "
           "TARGET.JobStart =?= %lld\n%s- GPUTally_%s\n",
           strlen(name), classad_quote(slot, sizeof(slot), name), run->job.id,
           (long long)run->job_start, text, run->job.slot);
    fflush(stdout);
    if (final != run->shown_final)
        await_startd();
    deposit(it, run, text);
    run->shown = true;
    run->shown_final = final;
}

/* The startd rewrites the starter's file from the slot's ad, even before we know the slot's job. A
 * name that is missing there would keep its value from the job's earlier run, or from its owner.
 * The startd merges blocks in the order in which it first saw their tags, so this must be first. */
static void print_unknown_run(void)
{
    char text[FIGURES_TEXT_SIZE];

    figures_format(NULL, 0, text);
    printf("SlotMergeConstraint = isString(TARGET.JobId) && TARGET.GPUs > 0\n%s- GPUTallyUnknown\n",
           text);
}

static void publish(struct monitor *it)
{
    struct error *problem = &it->machine.problem;
    usec_t now = clock_boot();

    if (!*problem->text && it->unanswered_since && now - it->unanswered_since > STARTD_GRACE)
        error_set(problem, "cannot ask the startd about its jobs: %s", it->startd_problem.text);

    bool changed = !text_equal(problem->text, it->said.text), due = changed || now >= it->print_at;
    if (changed)
        log_warning("%s", *problem->text ? problem->text : "figures are flowing again");
    if (!it->ledger_only) {
        ARRAY_FOREACH(run, &it->runs.all)
            print_run(it, run, due);
        if (due)
            machine_print_sets(&it->machine, &it->slots, stdout);
    }
    if (due) {
        machine_print_health(&it->machine, &it->slots, changed || !it->said_any, stdout);
        it->print_at = now + PRINT_PERIOD;
    }
    it->said = *problem;
    it->said_any = true;
}

static bool awaits_names(const struct monitor *it)
{
    ARRAY_FOREACH(run, &it->runs.all)
        if (!run->end && !run->gpus && run->ask_at < clock_boot() + POLL_WAIT)
            return true;
    return it->unanswered_since;
}

/* The next poll also tells the daemon that its last answer has been passed on. */
static void serve(struct monitor *it)
{
    for (usec_t wait = 0; proc_alive(it->runs.startd) && fflush(stdout) == 0;) {
        poll_daemon(it, wait);
        condor_runs_scan(&it->runs);
        ask_startd(it);

        bool more = tell_daemon(it);
        publish(it);
        condor_runs_tidy(&it->runs);
        if (!it->answer && fflush(stdout) == 0)
            usleep(QUICK_PERIOD);
        if (more || !it->answer)
            wait = 0;
        else
            wait = awaits_names(it) || it->ledger_only ? QUICK_PERIOD : POLL_WAIT;
    }
}

int condor_monitor(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"bin", required_argument, NULL, 'b'}, {"ledger-only", no_argument, NULL, 'l'}, {0}};
    static struct monitor it;
    const char *bin = NULL;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        bin = option == 'b' ? optarg : bin;
        it.ledger_only |= option == 'l';
    }
    if (cli_no_arguments(cli, argc, argv) != EXIT_OK)
        return EXIT_USAGE;
    if (!starter_find_own_startd(&it.runs.startd))
        return cli_fail("the startd runs this; `gputally setup condor` prints the settings");
    if (condor_settings_read(&it.settings, bin, &it.silence) < 0) {
        machine_take(&it.machine, NULL, it.silence.text);
        machine_print_health(&it.machine, &it.slots, false, stdout);
        return cli_fail("%s", it.silence.text);
    }
    it.socket = cli->socket;
    if (!it.ledger_only)
        print_unknown_run();
    serve(&it);
    json_decref(it.answer);
    condor_runs_free(&it.runs);
    array_free(&it.slots.all);
    condor_settings_free(&it.settings);
    return EXIT_OK;
}
