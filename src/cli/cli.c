#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/array.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_OPTIONS 24
#define HELP         0x100

int cli_fail(const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    log_error("%s", text);
    return EXIT_FAILED;
}

int cli_usage(const struct cli *cli, const char *format, ...)
{
    char text[768];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    log_error("%s; see `%s --help`", text, cli->help.command);
    return EXIT_USAGE;
}

/* No verb has a short option, so getopt stops at a word's first letter. It has then passed the word
 * only if that letter was all of it. */
static const char *refused_word(int argc, char **argv)
{
    const char *next = optind < argc ? argv[optind] : "";
    bool unfinished = optopt && next[0] == '-' && next[1] == optopt && next[2];

    return unfinished ? next : argv[optind - 1];
}

int cli_option(const struct cli *cli, int argc, char **argv, const struct option *options)
{
    static const char *const global[] = {"--socket", "--hub", "--local", "--config"};
    struct option all[MOST_OPTIONS + 2] = {{"help", no_argument, NULL, HELP}};

    for (size_t i = 0; i < MOST_OPTIONS && options[i].name; i++)
        all[i + 1] = options[i];
    opterr = 0;

    /* `run` must leave its command's options alone. */
    int option = getopt_long(argc, argv, text_equal(cli->verb, "run") ? "+:" : ":", all, NULL);
    const char *word = option == '?' ? refused_word(argc, argv) : "";
    if (option == HELP || text_in_list("-h -help", word)) {
        fputs(cli->help.text, stdout);
        exit(EXIT_OK);
    }
    if (option == ':')
        exit(cli_usage(cli, "%s needs a value", argv[optind - 1]));
    for (size_t i = 0; i < COUNT_OF(global); i++)
        if (text_after(word, global[i]))
            exit(cli_usage(cli, "%s goes before the verb", global[i]));
    if (option == '?')
        exit(cli_usage(cli, "unknown option '%s'%s", word,
                       text_after(word, "--") ? "" : "; each is a word that begins with --"));
    return option;
}

char **cli_no_options(const struct cli *cli, int argc, char **argv)
{
    cli_option(cli, argc, argv, &(struct option){0});
    return argv + optind;
}

int cli_run_part(struct cli *cli, const struct verb *parts, int argc, char **argv)
{
    char names[128] = "";

    for (const struct verb *part = parts; part->name; part++) {
        if (argc > 1 && text_equal(argv[1], part->name))
            return part->run(cli, argc - 1, argv + 1);
        text_append(names, sizeof(names), "%s%s", *names ? ", " : "", part->name);
    }
    cli_no_options(cli, argc, argv);
    return cli_usage(cli, "name one of: %s", names);
}

int cli_no_arguments(const struct cli *cli, int argc, char **argv)
{
    return optind < argc ? cli_usage(cli, "unexpected argument '%s'", argv[optind]) : EXIT_OK;
}

void cli_print_json(const json_t *json)
{
    /* In ASCII, no job's name can steer the terminal that shows it. */
    json_dumpf(json, stdout, JSON_FLAGS | JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}
