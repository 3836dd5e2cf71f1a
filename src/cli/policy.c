/* gputally policy: its words, and the short ones among them. */
#include "cli/policy.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/table.h"
#include "policy/helper.h"
#include "policy/journal.h"
#include "policy/round.h"
#include "policy/texts.h"
#include "util/array.h"
#include "util/file.h"
#include "util/text.h"

struct release {
    struct policy_host host;
    bool unrecorded;
};

static int release(const struct scheduler *scheduler, void *arg)
{
    struct release *order = arg;
    struct error err;

    order->host.scheduler = scheduler;

    int count = policy_release_all(&order->host, order->unrecorded, &err);
    if (count < 0)
        return cli_fail("%s", err.text);
    printf("Released %s.\n", table_count(count, "job").text);
    return EXIT_OK;
}

/* Root leaves the journal to a child that has become the owner of its folder. */
static int release_as_owner(struct release *order)
{
    const struct policy_host *host = &order->host;
    struct account owner = {geteuid(), getegid(), geteuid(), "the owner of the books", ""};
    struct error err;
    struct stat st;

    if (lstat(host->state_dir, &st) < 0 || (st.st_uid == 0 && stat(host->state_dir, &st) < 0))
        return cli_fail("cannot use the state directory %s: %s", host->state_dir, strerror(errno));
    if (owner.uid == 0) {
        owner.uid = st.st_uid;
        owner.gid = st.st_gid;
    }

    int status = helper_run(host->config, host->scheduler, &owner, release, order, &err);
    return status < 0 ? cli_fail("%s", err.text) : status;
}

/* It needs no hub, only its journal and the scheduler. */
static int release_all(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'},
        {"config", required_argument, NULL, 'c'},
        {"unrecorded", no_argument, NULL, 'u'},
        {0},
    };
    struct policy_host host = {.config = &cli->config};
    const char *state_dir = NULL;
    char books[PATH_MAX];
    bool unrecorded = false;
    struct error err;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option == 'd')
            state_dir = optarg;
        else if (option == 'u')
            unrecorded = true;
        else if (config_load(&cli->config, optarg, &err) < 0)
            return cli_fail("%s", err.text);
    }
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    if (!(host.scheduler = scheduler_find(cli->config.policy.scheduler)))
        return cli_fail("the configuration names no scheduler under [policy]. To release the lease "
                        "requests that a node holds, restart its daemon");
    snprintf(books, sizeof(books), "%s/" CONFIG_HUB_BOOKS,
             state_dir ? state_dir : cli->config.hub.state_dir);
    host.state_dir = books;
    if (!unrecorded && !journal_exists(host.state_dir))
        return cli_fail("there is no policy.db in %s. Run this on the hub's machine, with its "
                        "--state-dir; or, if the journal is lost, with --unrecorded",
                        host.state_dir);
    return release_as_owner(&(struct release){host, unrecorded});
}

static int digest(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"until", required_argument, NULL, 'u'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    char target[TARGET_SIZE] = "/api/v1/policy/digest", line[TEXT_FILE_LIMIT];
    const char *until = NULL;
    bool as_json = false;
    json_t *answer;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        as_json |= option == 'j';
        until = option == 'u' ? optarg : until;
    }
    if (cli_no_arguments(cli, argc, argv) ||
        cli_add_window(cli, target, sizeof(target), NULL, until))
        return EXIT_USAGE;
    if (!(answer = cli_get(cli, target, QUERY_TIMEOUT)))
        return EXIT_FAILED;
    if (as_json)
        cli_print_json(answer);
    for (const char *at = field_text(answer, "text"); !as_json && *at; at += *at == '\n') {
        snprintf(line, sizeof(line), "%.*s", (int)strcspn(at, "\n"), at);
        puts(text_printable(line, sizeof(line), line));
        at += strcspn(at, "\n");
    }
    json_decref(answer);
    return EXIT_OK;
}

static int texts(struct cli *cli, int argc, char **argv)
{
    struct texts all;

    cli_no_options(cli, argc, argv);
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    texts_load(&all, cli->config.policy.texts_dir);
    for (enum text_name name = 0; name < TEXTS; name++) {
        const char *text = texts_pattern(&all, name);

        printf("%s== %s/%s.txt (%s), which may use: %s\n%s%s", name ? "\n" : "",
               cli->config.policy.texts_dir, texts_name(name),
               all.own[name] ? "the site's" : "built in", texts_fields(name), text,
               text[strlen(text) - 1] == '\n' ? "" : "\n");
    }
    texts_free(&all);
    return *all.problem.text ? cli_fail("%s", all.problem.text) : EXIT_OK;
}

int verb_policy(struct cli *cli, int argc, char **argv)
{
    static const struct {
        const char *word;
        int (*run)(struct cli *cli, int argc, char **argv);
    } words[] = {
        {"log", policy_verb_log},
        {"replay", policy_verb_replay},
        {"release-all", release_all},
        {"digest", digest},
        {"texts", texts},
    };

    for (size_t i = 0; argc > 1 && i < COUNT_OF(words); i++)
        if (text_equal(argv[1], words[i].word))
            return words[i].run(cli, argc - 1, argv + 1);
    return cli_usage(cli, "give one of log, replay, release-all, digest and texts");
}
