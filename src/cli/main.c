/* gputally: the options that come before the verb, and the table of verbs. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/schedulers.h"
#include "util/array.h"
#include "util/file.h"
#include "util/help.h"
#include "util/log.h"
#include "util/text.h"

/* The rest act on this machine, and always talk to its daemon. */
#define HUB_VERBS "status top job jobs report leases doctor forget snooze policy gpu backup"

/* The options that say whom to ask. */
struct choice {
    const char *socket, *hub;
    bool local;
};

/* Each has its page in man/help.txt, as have those that schedulers add. */
static const struct verb verbs[] = {
    {"status", verb_status, true}, {"top", verb_top, true},         {"job", verb_job, true},
    {"jobs", verb_jobs, true},     {"report", verb_report, true},   {"forget", verb_forget, true},
    {"run", verb_run, false},      {"reserve", verb_reserve, true}, {"release", verb_release, true},
    {"leases", verb_leases, true}, {"gpu", verb_gpu, true},         {"chain", verb_chain, false},
    {"snooze", verb_snooze, true}, {"policy", verb_policy, true},   {"begin", verb_begin, false},
    {"end", verb_end, false},      {"setup", verb_setup, true},     {"doctor", verb_doctor, false},
    {"backup", verb_backup, true}, {"judge", verb_judge, true},
};

/* The value of "--name VALUE" or "--name=VALUE" at argv[*next], which it moves past; or NULL. */
static const char *take_value(const char *name, int argc, char **argv, int *next)
{
    const char *rest = text_after(argv[*next], name);

    if (!rest || (*rest && *rest != '='))
        return NULL;

    const char *value = *rest ? rest + 1 : *next + 1 < argc ? argv[++*next] : "";
    if (!*value) {
        cli_fail("%s needs a value", name);
        exit(EXIT_USAGE);
    }
    ++*next;
    return value;
}

static bool take_flag(const char *name, char **argv, int *next)
{
    bool found = text_equal(argv[*next], name);

    *next += found;
    return found;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* A flag outranks the environment, and that the file. Returns an exit status. */
static int choose_server(struct cli *cli, const struct choice *choice, bool asks_hub)
{
    const struct config *config = &cli->config;
    const char *hub = choice->hub, *source = "--hub";
    struct error err;

    cli->server = (struct endpoint){.path = cli->socket};
    if (!asks_hub) {
        if (hub)
            log_warning("%s always talks to this machine's daemon, not to a hub", cli->verb);
        return EXIT_OK;
    }
    cli->server_named = choice->socket || choice->local || hub || variable("GPUTALLY_HUB") ||
                        variable("GPUTALLY_SOCKET");
    if (choice->socket || choice->local)
        return EXIT_OK;
    if (!hub && (hub = variable("GPUTALLY_HUB")))
        source = "GPUTALLY_HUB";
    if (!hub && variable("GPUTALLY_SOCKET"))
        return EXIT_OK;
    if (!hub && *config->client.hub) {
        hub = config->client.hub;
        source = config->path;
        cli->hub_from_file = true;
    }
    /* A head node needs no line to find its own hub. */
    if (!hub && access(cli->socket, F_OK) < 0 && access(config->hub.socket, F_OK) == 0)
        cli->server = (struct endpoint){.hub = true, .path = config->hub.socket};
    if (hub && endpoint_parse(&cli->server, hub, &err) < 0) {
        cli_fail("%s: %s", source, err.text);
        return choice->hub ? EXIT_USAGE : EXIT_FAILED;
    }
    cli->server.munge_socket = config->munge.socket;
    return EXIT_OK;
}

/* An empty one for a verb that is no scheduler's. */
static const struct scheduler_cli *scheduler_of(const char *verb)
{
    static const struct scheduler_cli none;

    for (size_t i = 0; cli_schedulers[i]; i++)
        if (text_equal(cli_schedulers[i]->verb.name, verb))
            return cli_schedulers[i];
    return &none;
}

static int dispatch(struct cli *cli, const struct choice *choice, const struct verb *verb, int argc,
                    char **argv)
{
    static char absolute[PATH_MAX];
    const struct scheduler_cli *scheduler = scheduler_of(verb->name);
    bool exposed = scheduler->distrusts_environment && scheduler->distrusts_environment(argc, argv);
    const char *from_environment = exposed ? NULL : variable("GPUTALLY_SOCKET");
    char **name = (char *[]){(char *)verb->name, NULL}, **rest = argv + 1;

    cli->verb = verb->name;
    cli->help = *help_follow(help_follow(help_find("gputally"), &name), &rest);
    /* Here a wrong configuration cannot keep it back. cli_option() sees to one that comes later. */
    if (*rest && text_in_list("--help -h", *rest))
        return fputs(cli->help.text, stdout) < 0;
    if (config_load(&cli->config, cli->config_flag, &cli->config_error) == 0) {
        cli->config_error.text[0] = '\0';
    } else if (verb->needs_config) {
        return cli_fail("%s", cli->config_error.text);
    } else {
        config_defaults(&cli->config);
    }
    cli->socket = file_absolute(choice->socket     ? choice->socket
                                : from_environment ? from_environment
                                                   : cli->config.node.socket,
                                absolute);

    bool asks_hub =
        scheduler->asks_hub ? scheduler->asks_hub(argc, argv) : text_in_list(HUB_VERBS, verb->name);
    int status = choose_server(cli, choice, asks_hub);
    if (status == EXIT_OK)
        status = verb->run(cli, argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK && !scheduler->is_hook)
        return cli_fail("cannot write the output: %s", strerror(errno));
    return status;
}

/* `gputally help [VERB...]` */
static int print_help(char **words)
{
    const struct help_page *page = help_follow(help_find("gputally"), &words);

    if (!*words || **words == '-')
        return fputs(page->text, stdout) < 0;
    cli_fail("unknown verb '%s'; see `%s --help`", *words, page->command);
    return EXIT_USAGE;
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_equal(verbs[i].name, name))
            return &verbs[i];
    return scheduler_of(name)->name ? &scheduler_of(name)->verb : NULL;
}

static int refuse_verb(const char *word)
{
    const char *meant = NULL;

    for (size_t i = 0; i < COUNT_OF(verbs) && !meant; i++)
        meant = text_is_slip(word, verbs[i].name) ? verbs[i].name : NULL;
    for (size_t i = 0; cli_schedulers[i] && !meant; i++)
        if (cli_schedulers[i]->verb.name && text_is_slip(word, cli_schedulers[i]->verb.name))
            meant = cli_schedulers[i]->verb.name;
    if (meant)
        cli_fail("unknown verb '%s'; did you mean `gputally %s`?", word, meant);
    else
        cli_fail("unknown verb '%s'; `gputally --help` lists them", word);
    return EXIT_USAGE;
}

/* Among what would be the options of `status`, a verb that is not the value of one; or NULL. */
static const struct verb *find_late_verb(char **words)
{
    for (; words[0] && words[1]; words++)
        if (find_verb(words[1]) && !text_in_list("--by --node --user", words[0]))
            return find_verb(words[1]);
    return NULL;
}

/* Else a file that we open could become stderr. To a command that we run they are still closed. */
static void fill_closed_descriptors(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return;
}

int main(int argc, char **argv)
{
    static struct cli cli;
    struct choice choice = {0};
    int next = 1;

    fill_closed_descriptors();
    log_setup("gputally", LOG_LEVEL_INFO);
    for (size_t i = 0; argc == 1 && cli_schedulers[i]; i++) {
        const struct scheduler_cli *it = cli_schedulers[i];

        if (it->is_caller && it->is_caller())
            return dispatch(&cli, &choice, &it->verb, 2,
                            (char *[]){(char *)it->verb.name, (char *)it->name, NULL});
    }
    while (next < argc) {
        const char *value;

        if ((value = take_value("--socket", argc, argv, &next)))
            choice.socket = value;
        else if ((value = take_value("--hub", argc, argv, &next)))
            choice.hub = value;
        else if ((value = take_value("--config", argc, argv, &next)))
            cli.config_flag = value;
        else if (take_flag("--local", argv, &next))
            choice.local = true;
        else
            break;
    }
    if (choice.hub && (choice.socket || choice.local)) {
        cli_fail("give --hub or %s, not both", choice.socket ? "--socket" : "--local");
        return EXIT_USAGE;
    }

    const char *word = next < argc ? argv[next] : "";
    if (text_equal(word, "--version"))
        return puts("gputally " GPUTALLY_VERSION) < 0;
    if (text_in_list("--help -h help", word))
        return print_help(argv + next + 1);

    const struct verb *late = word[0] == '-' ? find_late_verb(argv + next) : NULL;
    if (late) {
        cli_fail("%s goes after the verb; see `gputally %s --help`", word, late->name);
        return EXIT_USAGE;
    }
    /* With no verb, what is left is status's options, and the word before them stands for it. */
    if (next == argc || word[0] == '-')
        return dispatch(&cli, &choice, verbs, argc - next + 1, argv + next - 1);
    if (find_verb(word))
        return dispatch(&cli, &choice, find_verb(word), argc - next, argv + next);
    return refuse_verb(word);
}
