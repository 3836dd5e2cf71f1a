/* Reads a chain file. */
#include "cli/chain.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "util/array.h"
#include "util/config_keys.h"
#include "util/text.h"
#include "util/units.h"

#define NAME_LETTERS   "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define BLANKS         " \t"
#define NO_BREAK_SPACE "\xc2\xa0"

/* From KEY_SCHEDULER on, there is one for each row of cli_schedulers. */
enum key {
    KEY_COMMAND,
    KEY_GPUS,
    KEY_CPUS,
    KEY_ALWAYS,
    KEY_SCHEDULER,
    KEYS = KEY_SCHEDULER + CLI_MOST_SCHEDULERS
};

struct parser {
    struct chain *chain;
    struct chain_stage *stage; /* NULL before the first */
    char *rest;
    int line, lines_read;
    int set_on_line[KEYS];
};

/* A line that ends in a backslash goes on in the next, as in a shell; but a comment does not. */
static char *next_line(struct parser *parser)
{
    char *line = parser->rest, *out = line, *in = line;
    bool comment = strchr("#;", line[strspn(line, BLANKS)]) != NULL, goes_on = true;

    parser->line = parser->lines_read + 1;
    while (goes_on) {
        size_t length = strcspn(in, "\r\n"), kept = length;
        char *next = in + length + (in[length] != '\0') + (text_after(in + length, "\r\n") != NULL);

        while (kept > 0 && strchr(BLANKS, in[kept - 1]))
            kept--;

        size_t slashes = 0;
        while (slashes < kept && in[kept - 1 - slashes] == '\\')
            slashes++;
        goes_on = !comment && slashes % 2 == 1;
        memmove(out, in, kept - goes_on);
        out += kept - goes_on;
        in = next;
        parser->lines_read++;
    }
    *out = '\0';
    parser->rest = in;
    return line;
}

/* Text pasted from a web page may have no-break spaces, which nobody can see. Within quotes they
 * are the user's data. */
static void plain_spaces(char *line)
{
    char *out = line, quote = 0;

    while (*line) {
        if (!quote && text_after(line, NO_BREAK_SPACE)) {
            *out++ = ' ';
            line += strlen(NO_BREAK_SPACE);
            continue;
        }
        if (*line == quote)
            quote = 0;
        else if (!quote && (*line == '\'' || *line == '"'))
            quote = *line;
        *out++ = *line++;
    }
    *out = '\0';
}

/* Not for a command, whose comments and quotes are the shell's business. */
static char *bare(char *value)
{
    value[strcspn(value, "#;")] = '\0';
    value = text_trim(value);

    size_t length = strlen(value);
    if (length < 2 || !strchr("'\"", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int check_option(const char *word, const struct chain_submitter *submitter,
                        struct error *err)
{
    char name[32];

    if (*word == '-' && strcspn(word, BLANKS) < strcspn(word, "="))
        return error_set(err, "remove the quotes around '%.64s', because they make it one word",
                         word);
    text_copy(name, sizeof(name), word);
    name[strcspn(name, "=")] = '\0';
    if (submitter->short_options && name[0] == '-' && name[1] && name[1] != '-')
        name[2] = '\0';
    if (text_in_list(submitter->reserved, name))
        return error_set(err, "%s cannot be given: the chain sets each job's order, GPUs and CPUs",
                         name);
    return 0;
}

/* Quotes hold a word together, and nothing is expanded. */
static int take_options(char *in, size_t row, struct chain_options *options, struct error *err)
{
    while (*(in += strspn(in, BLANKS)) && *in != '#' && *in != ';') {
        char *word = in, *out = in, quote = 0;

        for (; *in && (quote || !strchr(BLANKS, *in)); in++) {
            if (*in == quote)
                quote = 0;
            else if (!quote && (*in == '\'' || *in == '"'))
                quote = *in;
            else
                *out++ = *in;
        }
        in += *in != '\0';
        *out = '\0';
        if (quote)
            return error_set(err, "a %c is not closed", quote);
        if (options->count == 0 && *word != '-')
            return error_set(err, "'%.64s' is not an option, which would begin with -", word);
        if (options->count == CHAIN_MOST_OPTIONS)
            return error_set(err, "there are more than %d words", CHAIN_MOST_OPTIONS);
        if (check_option(word, cli_schedulers[row]->chain, err) < 0)
            return -1;
        options->word[options->count++] = word;
    }
    return 0;
}

static int take_value(struct parser *parser, enum key key, char *value, struct error *err)
{
    struct chain_stage *stage = parser->stage;
    struct chain_options *options = stage ? stage->options : parser->chain->options;

    if (key >= KEY_SCHEDULER)
        return take_options(value, key - KEY_SCHEDULER, &options[key - KEY_SCHEDULER], err);
    if (!stage)
        return error_set(err, "it belongs under a stage's [name]");
    if (key == KEY_GPUS)
        return integer_parse(bare(value), 0, 64, &stage->gpus, err);
    if (key == KEY_CPUS)
        return integer_parse(bare(value), 1, 1000, &stage->cpus, err);
    if (key == KEY_ALWAYS)
        return config_parse_switch(bare(value), &stage->always, err);
    if (!*value || *value == '#')
        return error_set(err, "it is empty");
    if (strlen(value) >= CHAIN_COMMAND_SIZE)
        return error_set(err, "it is over %d bytes; put it in a script", CHAIN_COMMAND_SIZE - 1);
    stage->command = value;
    return 0;
}

/* Returns the key, and gives `name` its usual spelling. */
static int find_key(const char **name, struct error *err)
{
    static const char *const general[] = {"command", "gpus", "cpus", "always"};
    char known[256] = "";

    for (int key = 0; key < KEY_SCHEDULER || cli_schedulers[key - KEY_SCHEDULER]; key++) {
        const struct scheduler_cli *row =
            key < KEY_SCHEDULER ? NULL : cli_schedulers[key - KEY_SCHEDULER];
        const char *word = key < KEY_SCHEDULER ? general[key] : row->name;

        if (row && !row->chain)
            continue;
        if (strcasecmp(*name, word) == 0) {
            *name = word;
            return key;
        }
        text_append(known, sizeof(known), "%s%s", key ? ", " : "", word);
    }
    return error_set(err, "unknown key '%.64s'; the keys are: %s", *name, known);
}

static int take_setting(struct parser *parser, char *line, struct error *err)
{
    char *value = strpbrk(line, "=:");

    if (!value)
        return error_set(err, "expected a stage's [name], or key = value");
    *value++ = '\0';

    const char *name = text_trim(line);
    int key = find_key(&name, err);
    if (key < 0)
        return -1;
    if (parser->set_on_line[key])
        return error_set(err, "'%s' is already set on line %d%s", name, parser->set_on_line[key],
                         key == KEY_COMMAND ? "; join commands with &&" : "");
    parser->set_on_line[key] = parser->line;
    if (take_value(parser, (enum key)key, text_trim(value), err) < 0)
        return error_set(err, "%s: %s", name, err->text);
    return 0;
}

static int take_heading(struct parser *parser, char *line, struct error *err)
{
    struct chain *chain = parser->chain;
    char *close = strchr(line, ']');

    if (!close || *bare(close + 1))
        return error_set(err, "a stage begins with its [name] on a line of its own");
    *close = '\0';

    const char *name = text_trim(line + 1);
    if (!isalnum((unsigned char)*name) || name[strspn(name, NAME_LETTERS)] ||
        strlen(name) >= CHAIN_NAME_SIZE)
        return error_set(err,
                         "'%.64s' cannot name a stage: use up to %d ASCII letters, digits, _, . "
                         "and -, beginning with a letter or digit",
                         name, CHAIN_NAME_SIZE - 1);
    for (size_t i = 0; i < chain->count; i++)
        if (text_equal(chain->stages[i].name, name))
            return error_set(err, "there is already a stage '%s', on line %d", name,
                             chain->stages[i].line);
    if (chain->count == CHAIN_MOST_STAGES)
        return error_set(err, "a chain has at most %d stages", CHAIN_MOST_STAGES);
    parser->stage = &chain->stages[chain->count++];
    *parser->stage = (struct chain_stage){.name = name, .line = parser->line};
    memset(parser->set_on_line, 0, sizeof(parser->set_on_line));
    return 0;
}

static int take_lines(struct parser *parser, struct error *err)
{
    while (*parser->rest) {
        char *line = next_line(parser);

        plain_spaces(line);
        line = text_trim(line);
        if (!*line || *line == '#' || *line == ';')
            continue;
        if ((*line == '[' ? take_heading : take_setting)(parser, line, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < parser->chain->count; i++) {
        const struct chain_stage *stage = &parser->chain->stages[i];

        parser->line = stage->line;
        if (!stage->command)
            return error_set(err, "stage '%s' has no command", stage->name);
        if (i > 0 && stage[-1].always && !stage->always)
            return error_set(err, "stage '%s' follows one with always = yes; those must come last",
                             stage->name);
    }
    return 0;
}

int chain_parse(char *text, size_t length, const char *name, struct chain *chain, struct error *err)
{
    struct parser parser = {.chain = chain, .rest = text};
    struct error why;

    memset(chain, 0, sizeof(*chain));
    if (strlen(text) != length)
        return error_set(err, "%s holds NUL bytes; if it is UTF-16, save it as UTF-8", name);
    if (text_after(text, "\xef\xbb\xbf"))
        parser.rest += 3;
    if (take_lines(&parser, &why) < 0)
        return error_set(err, "%s:%d: %s", name, parser.line, why.text);
    if (chain->count == 0)
        return error_set(err, "%s has no stage; each begins with its [name]", name);
    return 0;
}
