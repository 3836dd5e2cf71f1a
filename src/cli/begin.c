/* gputally begin and gputally end: the prolog and epilog of any scheduler. */
#include <stdio.h>

#include "cli/announce.h"
#include "cli/job_text.h"
#include "owner/proc.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define NAME_SERVICE_TIMEOUT SECOND

struct arguments {
    struct job_event event;
    bool json, quiet;
};

static int set_text(const struct cli *cli, const char *flag, char *field, size_t size)
{
    if (!text_copy(field, size, optarg))
        return cli_usage(cli, "%s is longer than the limit of %zu bytes", flag, size - 1);
    return EXIT_OK;
}
#define SET_TEXT(flag, field) set_text(cli, flag, field, sizeof(field))

/* `parsed` is what the parser returned. */
static int check_number(const struct cli *cli, const char *flag, int parsed, const int64_t *value,
                        const struct error *err)
{
    if (parsed < 0)
        return cli_usage(cli, "%s: %s", flag, err->text);
    if (*value < 0 || *value > LABEL_MOST)
        return cli_usage(cli, "%s: '%.64s' is not between 1970 and 2540, or is over 16 PiB", flag,
                         optarg);
    return EXIT_OK;
}

static int take_option(const struct cli *cli, int option, struct arguments *arguments)
{
    struct job_facts *facts = &arguments->event.facts;
    struct job_label *label = &facts->label;
    struct error err;

    switch (option) {
    case 'i':
        if (!text_is_printable(optarg))
            return cli_usage(cli, "--id must be UTF-8 text with no control character");
        return SET_TEXT("--id", facts->label.id);
    case 'c':
        return SET_TEXT("--cluster", facts->label.scope);
    case 'g':
        return SET_TEXT("--gpus", facts->gpus);
    case 'u':
        return SET_TEXT("--user", facts->label.user);
    case 'a':
        return SET_TEXT("--account", facts->label.account);
    case 'n':
        TEXT_COPY(facts->label.name, optarg); /* a user's long name must not fail a prolog */
        return EXIT_OK;
    case 'C':
        if (integer_parse(optarg, 1, 1 << 20, &facts->label.cpus, &err) < 0)
            return cli_usage(cli, "--cpus: %s", err.text);
        return EXIT_OK;
    case 'm':
        return check_number(cli, "--memory", size_parse(optarg, &label->host_memory, &err),
                            &label->host_memory, &err);
    case 's':
        return check_number(cli, "--submit", time_parse(optarg, clock_wall(), &label->submit, &err),
                            &label->submit, &err);
    case 't':
        return check_number(cli, "--time-limit", duration_parse(optarg, &label->time_limit, &err),
                            &label->time_limit, &err);
    case 'r':
        if (end_reason_parse(optarg, &label->end_reason, &err) < 0)
            return cli_usage(cli, "--reason: %s", err.text);
        return EXIT_OK;
    case 'p':
        if (integer_parse(optarg, 2, INT32_MAX, &facts->pid, &err) < 0)
            return cli_usage(cli, "--pid: %s", err.text);
        return EXIT_OK;
    default:
        *(option == 'j' ? &arguments->json : &arguments->quiet) = true;
        return EXIT_OK;
    }
}

static int parse(const struct cli *cli, int argc, char **argv, const struct option *options,
                 struct arguments *arguments)
{
    struct job_label *label = &arguments->event.facts.label;
    int option, status = EXIT_OK;

    TEXT_COPY(label->scheduler, SCHEDULER_BEGIN);
    while (status == EXIT_OK && (option = cli_option(cli, argc, argv, options)) != -1)
        status = take_option(cli, option, arguments);
    if (status != EXIT_OK || (status = cli_no_arguments(cli, argc, argv)) != EXIT_OK)
        return status;
    if (*cli->config_error.text)
        log_warning("continuing with the default settings: %s", cli->config_error.text);
    return label->id[0] ? EXIT_OK : cli_usage(cli, "--id is required");
}

static int tell(const struct cli *cli, const struct arguments *arguments)
{
    const struct job_event *event = &arguments->event;
    struct error err;
    json_t *job;
    usec_t deadline = min64(clock_boot() + ANNOUNCE_TIMEOUT, event->boot + 2700 * MSEC);
    enum announced result = announce(cli, event, deadline, &job, &err);

    if (result == ANNOUNCE_FAILED)
        return cli_fail("%s", err.text);
    if (result == ANNOUNCE_SPOOLED)
        log_warning("%s; the event is saved, and it will be told when it is back", err.text);
    else if (arguments->json)
        cli_print_json(job);
    else if (event->kind == EVENT_END && !arguments->quiet)
        job_text_print(stdout, job);
    json_decref(job);
    return EXIT_OK;
}

/* A name service that hangs must not hold up a job: the daemon will ask again. */
static int identify_user(struct job_label *label)
{
    struct error err;
    struct user user;

    if (user_find(label->user, NAME_SERVICE_TIMEOUT, &user, &err) == 0) {
        label->uid = user.uid;
        TEXT_COPY(label->user, user.name);
    } else if (errno != ENOENT) {
        log_warning("%s", err.text);
        integer_parse(label->user, 0, NO_UID - 1, &label->uid, NULL);
    } else if (integer_parse(label->user, 0, NO_UID - 1, &label->uid, NULL) < 0) {
        return cli_fail("%s", err.text);
    }
    return EXIT_OK;
}

int verb_begin(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"id", required_argument, NULL, 'i'},
        {"user", required_argument, NULL, 'u'},
        {"gpus", required_argument, NULL, 'g'},
        {"pid", required_argument, NULL, 'p'},
        {"cluster", required_argument, NULL, 'c'},
        {"name", required_argument, NULL, 'n'},
        {"account", required_argument, NULL, 'a'},
        {"cpus", required_argument, NULL, 'C'},
        {"memory", required_argument, NULL, 'm'},
        {"submit", required_argument, NULL, 's'},
        {"time-limit", required_argument, NULL, 't'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    struct arguments arguments = {0};
    struct job_facts *facts = &arguments.event.facts;
    struct proc proc;
    int status;

    event_prepare(&arguments.event, EVENT_BEGIN);
    if ((status = parse(cli, argc, argv, options, &arguments)) != EXIT_OK)
        return status;
    if (!facts->label.user[0] || !facts->gpus[0])
        return cli_usage(cli, "%s is required", facts->gpus[0] ? "--user" : "--gpus");
    if (facts->pid && (proc_read((pid_t)facts->pid, &proc) < 0 || proc.thread))
        return cli_fail("--pid: there is no process %lld", (long long)facts->pid);
    facts->pid_start = facts->pid ? proc.id.start : 0;
    facts->gpus_known = true;
    status = identify_user(&facts->label);
    return status == EXIT_OK ? tell(cli, &arguments) : status;
}

int verb_end(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"id", required_argument, NULL, 'i'}, {"cluster", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},     {"reason", required_argument, NULL, 'r'},
        {"quiet", no_argument, NULL, 'q'},    {0},
    };
    struct arguments arguments = {0};

    event_prepare(&arguments.event, EVENT_END);

    int status = parse(cli, argc, argv, options, &arguments);
    return status == EXIT_OK ? tell(cli, &arguments) : status;
}
