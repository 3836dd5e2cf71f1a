/* The part of cli.h that asks a daemon or a hub. */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "util/array.h"
#include "util/json.h"
#include "util/log.h"
#include "util/units.h"

#define TARGET_SPARE 256 /* for a window and a page */
/* Indenting an answer of this size takes longer than fetching it, and nobody reads it by eye. */
#define LONG_ANSWER (512 << 10)

int cli_add_window(const struct cli *cli, char *target, size_t size, const char *since,
                   const char *until)
{
    usec_t now = clock_wall(), from = 0, to = FOREVER;
    struct error err;

    if (since && time_parse(since, now, &from, &err) < 0)
        return cli_usage(cli, "--since: %s", err.text);
    if (until && time_parse(until, now, &to, &err) < 0)
        return cli_usage(cli, "--until: %s", err.text);
    if (since && from > to)
        return cli_usage(cli, "--until %s is before --since %s", until, since);
    /* A minute is allowed for a time that was taken from another machine's clock. */
    if (from > now + MINUTE)
        return cli_usage(cli, "--since %s is in the future", since);
    client_add_parameter(target, size, "since", since ? time_format(max64(from, 0)).text : NULL);
    client_add_parameter(target, size, "until", until ? time_format(max64(to, 0)).text : NULL);
    return EXIT_OK;
}

int cli_add_filter(const struct cli *cli, char *target, const char *flag, const char *name,
                   const char *value)
{
    if (value && !*value)
        return cli_usage(cli, "%s needs a value", flag);
    client_add_parameter(target, TARGET_SIZE, name, value);
    if (strlen(target) >= TARGET_SIZE - TARGET_SPARE)
        return cli_usage(cli, "%s is too long: a request has at most %d bytes", flag,
                         TARGET_SIZE - TARGET_SPARE);
    return EXIT_OK;
}

void cli_warn_if_behind(const json_t *answer)
{
    if (*field_text(answer, "ledger_problem"))
        log_warning("the latest figures are missing: %s", field_text(answer, "ledger_problem"));
}

int cli_fail_to_ask(const struct cli *cli, int status, const struct error *err)
{
    bool local_too = cli->hub_from_file && access(cli->socket, F_OK) == 0;

    return cli_fail("%s%s", err->text,
                    status >= 0 ? ""
                    : local_too ? "; `gputally --local` asks this node alone"
                                : "; `gputally doctor` says more");
}

json_t *cli_post(const struct cli *cli, const char *target, const json_t *body, usec_t timeout)
{
    struct error err;
    json_t *answer;
    int status = client_ask(&cli->server, target, body, timeout, &answer, &err);

    if (status != 200)
        cli_fail_to_ask(cli, status, &err);
    return answer;
}

json_t *cli_get(const struct cli *cli, const char *target, usec_t timeout)
{
    return cli_post(cli, target, NULL, timeout);
}

static bool is_plain_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/* As cli_print_json(), with DEL escaped too. */
static int print_indented(const char *text)
{
    json_t *json = json_parse(text, strlen(text), NULL);
    char *shown = json ? json_dumps(json, JSON_FLAGS | JSON_INDENT(2) | JSON_ENSURE_ASCII) : NULL;
    int status = shown ? EXIT_OK : cli_fail("the answer cannot be read as JSON");

    for (char *rest = shown; rest;) {
        fputs(strsep(&rest, "\x7f"), stdout);
        fputs(rest ? "\\u007F" : "\n", stdout);
    }
    free(shown);
    json_decref(json);
    return status;
}

int cli_pass_on(const struct cli *cli, const char *target, usec_t timeout)
{
    struct error err;
    char *text;
    int status = client_ask_text(&cli->server, target, NULL, timeout, &text, &err);

    if (status != 200)
        return cli_fail_to_ask(cli, status, &err);
    if (strlen(text) > LONG_ANSWER && is_plain_ascii(text))
        status = puts(text) < 0 ? EXIT_FAILED : EXIT_OK;
    else
        status = print_indented(text);
    free(text);
    return status;
}
