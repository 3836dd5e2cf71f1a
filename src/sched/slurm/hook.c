/* gputally hook slurm: Slurm's Prolog and Epilog. A hook that fails drains the node and one that
 * hangs holds the job, so the work is done in a child, and this process only waits and returns 0.
 * A child that is late goes on alone, so that a slow daemon, controller or disk loses no report. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/announce.h"
#include "cli/client.h"
#include "cli/job_text.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/environment.h"
#include "sched/slurm/slurm.h"
#include "util/command.h"
#include "util/text.h"

/* Each is counted from the start. They leave room for a slow machine within the promised 3 s. */
#define FILES_DEADLINE    (400 * MSEC)
#define SLURM_DEADLINE    (1800 * MSEC)
#define ANNOUNCE_DEADLINE (2450 * MSEC)
#define HOOK_DEADLINE     (2500 * MSEC)
/* The child must be gone when a requeued job starts again, which is after 120 s. */
#define ANSWERS_DEADLINE MINUTE
#define CHILD_DEADLINE   (100 * SECOND)

#define READING_TIME (800 * MSEC)  /* for the end of the job's output, before the daemon is told */
#define FILE_TIME    (15 * SECOND) /* for that afterwards, and again for adding the report */
#define RETRY_PAUSE  (250 * MSEC)

/* In memory that the children share. */
struct hook {
    const struct cli *cli;
    struct job_event event;
    struct job_event answer; /* Slurm's, about the job */
    struct slurm_numbering numbering;
    bool end_read;
    _Atomic usec_t return_at; /* when the hook returns, though the child is not done */
    struct error err;
};

static int read_numbering(void *arg)
{
    struct hook *hook = arg;
    const char *node = getenv("SLURMD_NODENAME");

    slurm_numbering_read(&hook->numbering, &hook->cli->config, node ? node : "");
    return 0;
}

static int append_report(struct hook *hook, const json_t *job)
{
    const struct job_label *label = &hook->event.facts.label;
    int64_t gid = slurm_environment_gid();
    char *text = NULL;
    size_t size;

    if (label->uid == UNKNOWN || gid == UNKNOWN)
        return error_set(&hook->err, "Slurm did not say whose job %s is", label->id);
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return error_memory(&hook->err);
    /* The job's last line may lack its end. */
    fputc('\n', out);
    job_text_print(out, job);
    bool whole = fclose(out) == 0;
    struct slurm_user_file file = {(uid_t)label->uid, (gid_t)gid, label->user,
                                   hook->answer.facts.output};
    int result = whole ? slurm_append(&file, text, clock_boot() + FILE_TIME, &hook->err)
                       : error_memory(&hook->err);
    free(text);
    return result;
}

/* The hub logs a stop before it makes it. */
static int ask_if_stopped(void *arg)
{
    const struct hook *hook = arg;
    const struct job_facts *facts = &hook->answer.facts;
    char target[TARGET_SIZE] = "/api/v1/policy/log?action=stop&limit=1";
    struct endpoint hub;
    json_t *log;

    if (endpoint_parse(&hub, hook->cli->config.client.hub, NULL) < 0)
        return false;
    hub.munge_socket = hook->cli->config.munge.socket;
    client_add_parameter(target, sizeof(target), "job", facts->label.id);
    client_add_parameter(target, sizeof(target), "since", time_format(facts->start).text);
    client_ask(&hub, target, NULL, READING_TIME, &log, NULL);

    const json_t *stop = json_array_get(json_object_get(log, "entries"), 0);
    bool stopped = text_equal(field_text(stop, "id"), facts->label.id) &&
                   text_equal(field_text(stop, "scope"), facts->label.scope) &&
                   text_in_list("begun done", field_text(stop, "outcome"));
    json_decref(log);
    return stopped;
}

/* With `-e /dev/null` the line about a stop is lost, but the report is read and must tell of it. */
static bool was_stopped_silently(struct hook *hook, usec_t deadline)
{
    const struct job_facts *facts = &hook->answer.facts;

    return *facts->output == '/' && !text_equal(facts->output, facts->errors) && facts->start &&
           *hook->cli->config.client.hub && deadline > clock_boot() &&
           command_guard(ask_if_stopped, hook, deadline - clock_boot()) == 1;
}

/* Slurm tells its Epilog only an exit status, and asking how the job ended would be a second query.
 * Returns whether the event now says more. */
static bool read_end(struct hook *hook, usec_t patience)
{
    struct job_label *label = &hook->event.facts.label;
    int64_t gid = slurm_environment_gid(), before = label->end_reason;
    struct slurm_user_file file = {(uid_t)label->uid, (gid_t)gid, label->user,
                                   hook->answer.facts.errors};
    usec_t deadline = clock_boot() + patience;

    if (hook->end_read || *file.path != '/' || label->uid == UNKNOWN || gid == UNKNOWN)
        return false;

    enum end_reason found = slurm_read_end(&file, label->id, deadline);
    if (found == END_UNKNOWN && was_stopped_silently(hook, deadline))
        found = END_POLICY;
    /* If it only ran out of time, as on a busy node, it is tried again once the daemon is told. */
    hook->end_read = found != END_UNKNOWN || clock_boot() < deadline;
    label->end_reason = max64(before, found);
    return label->end_reason != before;
}

static int ask_slurm(void *arg)
{
    struct hook *hook = arg;
    char conf[PATH_MAX];

    event_prepare(&hook->answer, EVENT_BEGIN);
    hook->answer.facts = hook->event.facts;
    return !slurm_conf_find(&hook->cli->config, conf) ||
           slurm_lookup(&hook->cli->config, &hook->answer.facts, NULL, NULL) < 0;
}

static bool ask_in_time(struct hook *hook)
{
    usec_t time_left = hook->event.boot + SLURM_DEADLINE - clock_boot();

    return time_left > 0 && command_guard(ask_slurm, hook, time_left) == 0;
}

static bool load_answer(struct hook *hook)
{
    return slurm_record_load(hook->cli->socket, hook->event.facts.label.id, &hook->answer);
}

/* Lets the job finish without us. Returns whether there is time for another try. */
static bool pause_alone(struct hook *hook)
{
    hook->return_at = 0;
    usleep(RETRY_PAUSE);
    return clock_boot() < hook->event.boot + ANSWERS_DEADLINE;
}

/* Where the report goes is never the daemon's to say. If another user has started the daemon, what
 * Slurm told it is not believed either. */
static bool await_answer(struct hook *hook)
{
    const char *socket = hook->cli->socket;
    struct stat st;

    if (load_answer(hook))
        return true;
    if (stat(socket, &st) == 0 && st.st_uid != geteuid())
        return ask_in_time(hook);
    while (slurm_record_is_claimed(socket, hook->event.facts.label.id) && pause_alone(hook))
        if (load_answer(hook))
            return true;
    return false;
}

/* Slurm may have forgotten the job by the time that the daemon is back, so the event takes Slurm's
 * answer with it. */
static void spool_with_answer(struct hook *hook)
{
    struct job_event *event = &hook->event, *answer = &hook->answer;
    bool begins = event->kind == EVENT_BEGIN;
    bool answered = (!begins && load_answer(hook)) || ask_in_time(hook);

    if (answered && !begins)
        read_end(hook, READING_TIME);
    if (answered) {
        job_label_merge(&event->facts.label, &answer->facts.label);
        event->facts.start = answer->facts.start;
    }
    if (announce_spool(hook->cli, event, &hook->err) == ANNOUNCE_SPOOLED && answered)
        slurm_record_save(hook->cli->socket, event->facts.label.id, answer);
}

static void note_site(const struct hook *hook)
{
    const struct job_facts *facts = &hook->event.facts;
    struct job_event known;

    if (!slurm_record_load(hook->cli->socket, SLURM_SITE_RECORD, &known) ||
        !text_equal(known.facts.scheduler_conf, facts->scheduler_conf) ||
        !text_equal(known.facts.scheduler_node, facts->scheduler_node))
        slurm_record_save(hook->cli->socket, SLURM_SITE_RECORD, &hook->event);
}

/* An event that is told twice counts once. Returns whether `job` now has its last figures. */
static bool tell_again(struct hook *hook, json_t **job)
{
    json_t *again;

    if (announce_tell(hook->cli, &hook->event, hook->event.boot + ANSWERS_DEADLINE, &again, NULL) !=
        ANNOUNCE_TOLD)
        return false;
    json_decref(*job);
    *job = again;
    return field_is(again, "final");
}

/* `job` is the daemon's first reply, if it gave one. Slurm's answer may have come since. */
static int report(struct hook *hook, json_t **job)
{
    if (*job)
        error_set(&hook->err, "cannot add the report to %s yet", hook->answer.facts.output);
    if (read_end(hook, FILE_TIME) || !*field_text(*job, "name") || !field_is(*job, "final")) {
        job_label_merge(&hook->event.facts.label, &hook->answer.facts.label);
        while (!tell_again(hook, job) && pause_alone(hook))
            continue;
    }
    return *job ? append_report(hook, *job) : -1;
}

static enum announced tell(struct hook *hook, json_t **job)
{
    usec_t deadline = min64(clock_boot() + ANNOUNCE_TIMEOUT, hook->event.boot + ANNOUNCE_DEADLINE);
    enum announced told = announce_tell(hook->cli, &hook->event, deadline, job, &hook->err);

    if (told == ANNOUNCE_SPOOLED)
        spool_with_answer(hook);
    return told;
}

static int end_job(struct hook *hook, json_t **job)
{
    const char *socket = hook->cli->socket, *id = hook->event.facts.label.id;

    slurm_record_claim(socket, id);
    if (load_answer(hook))
        read_end(hook, READING_TIME);

    enum announced told = tell(hook, job);
    if (told != ANNOUNCE_TOLD)
        hook->return_at = 0;

    bool is_due = told != ANNOUNCE_FAILED && hook->cli->config.slurm.report && await_answer(hook) &&
                  *hook->answer.facts.output == '/';
    slurm_record_release(socket, id);
    return is_due ? report(hook, job) < 0 : told != ANNOUNCE_TOLD;
}

static int work(void *arg)
{
    struct hook *hook = arg;
    struct job_event *event = &hook->event;
    struct slurm_numbering numbering;
    json_t *job = NULL;

    slurm_numbering_init(&numbering, &hook->cli->config);
    if (command_guard(read_numbering, hook, event->boot + FILES_DEADLINE - clock_boot()) == 0)
        numbering = hook->numbering;
    if (slurm_environment_facts(&numbering, &event->facts, &hook->err) < 0)
        return 1;
    note_site(hook);

    int failed = event->kind == EVENT_END ? end_job(hook, &job) : tell(hook, &job) != ANNOUNCE_TOLD;
    json_decref(job);
    return failed;
}

static void run_hook(const struct cli *cli, enum event_kind kind)
{
    struct hook *hook =
        mmap(NULL, sizeof(*hook), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (hook == MAP_FAILED) {
        cli_fail("out of memory");
        return;
    }
    hook->cli = cli;
    event_prepare(&hook->event, kind);
    hook->return_at = hook->event.boot + HOOK_DEADLINE;

    /* slurmd reads the hook's output to its end, so a child that goes on must not hold it. */
    int result = command_outlast(work, hook, &hook->return_at, CHILD_DEADLINE);
    if (result != 0 && *hook->err.text)
        cli_fail("%s", hook->err.text);
    else if (result < 0 && hook->return_at)
        cli_fail("the hook did not finish: %s", strerror(errno));
    munmap(hook, sizeof(*hook));
}

static int hook_slurm(struct cli *cli, int argc, char **argv)
{
    enum slurm_context context = slurm_environment_context();

    if (context == CONTEXT_NONE) {
        if (*cli_no_options(cli, argc, argv))
            return cli_no_arguments(cli, argc, argv);
        return cli_usage(cli, "Slurm runs this as its Prolog and Epilog; "
                              "'gputally setup slurm' prints the settings");
    }
    /* Whoever reads our messages may have gone. */
    signal(SIGPIPE, SIG_IGN);
    /* If it were ignored, as slurmd may leave it, children could not be waited for. */
    signal(SIGCHLD, SIG_DFL);
    if (context == CONTEXT_OTHER || !slurm_environment_has_gpus())
        return EXIT_OK;
    if (*cli->config_error.text)
        cli_fail("continuing with the default settings: %s", cli->config_error.text);
    run_hook(cli, context == CONTEXT_PROLOG ? EVENT_BEGIN : EVENT_END);
    return EXIT_OK;
}

/* Slurm passes no arguments to its hooks. */
static bool is_caller(void)
{
    enum slurm_context context = slurm_environment_context();

    return context == CONTEXT_PROLOG || context == CONTEXT_EPILOG;
}

static bool asks_hub(int argc, char **argv)
{
    return argc > 1 && text_in_list("mail srun", argv[1]);
}

/* Whatever its arguments, a Prolog or an Epilog must not fail. */
static int verb_hook(struct cli *cli, int argc, char **argv)
{
    static const struct verb parts[] = {{"slurm", hook_slurm, false},
                                        {"mail", slurm_hook_mail, false},
                                        {"srun", slurm_hook_srun, false},
                                        {0}};

    return slurm_environment_context() == CONTEXT_NONE || asks_hub(argc, argv)
               ? cli_run_part(cli, parts, argc, argv)
               : hook_slurm(cli, argc, argv);
}

const struct scheduler_cli slurm_cli = {
    .name = "slurm",
    .verb = {"hook", verb_hook, false},
    .is_hook = true,
    .is_caller = is_caller,
    .asks_hub = asks_hub,
    .setup = slurm_setup,
    .apply = slurm_apply,
    .doctor = slurm_doctor,
    .names = slurm_names,
    .doctor_hub = slurm_doctor_hub,
    .chain = &slurm_chain,
};
