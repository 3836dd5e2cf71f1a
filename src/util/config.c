/* Reading the file. Its keys are in config_keys.c. */
#include "util/config.h"

#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/config_keys.h"
#include "util/config_sections.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define FILE_LIMIT 65536

struct reader {
    struct config *config;
    char *rest;
    char *value;                  /* on the present line */
    const char *comment;          /* after it, if a semicolon begins that */
    struct config_section *named; /* the present section, if it has a name */
    int line, failed_line;
    int set_on_line[CONFIG_MOST_KEYS];
    struct error why;
};

/* A section with a name is kept from inih, which would cut a long one short. */
static int read_title(struct reader *reader, char *line)
{
    char *end = strrchr(line, ']');

    reader->named = NULL;
    if (!end)
        return 0;
    if (end[1] && !strchr("#;", end[1]))
        return error_set(&reader->why, "'%.64s' follows the section on its line",
                         text_trim(end + 1));
    *end = '\0';

    char *title = text_trim(line + 1);
    if (section_is_named(title)) {
        reader->named = sections_open(&reader->config->sections, title, &reader->why);
        *line = '\0';
        return reader->named ? 0 : -1;
    }
    memcpy(title + strlen(title), "]", 2);
    return 0;
}

/* Gives inih one line, less its comment and indentation. Distributions build inih with different
 * ideas of both, and it would take an indented key for more of the value above. The value is kept
 * back too, since inih's lines are shorter than a list of nodes. */
static char *read_line(char *out, int size, void *stream)
{
    struct reader *reader = stream;
    char *line = reader->rest;

    if (!*line || reader->failed_line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    reader->rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    reader->line++;
    /* A line pasted from a web page may have no-break spaces, which nobody can see. */
    for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
        space[0] = space[1] = ' ';
    end = line;
    while (*end && !(strchr("#;", *end) && (end == line || end[-1] == ' ' || end[-1] == '\t')))
        end++;
    reader->comment = *end == ';' ? end + 1 : "";
    *end = '\0';
    line = text_trim(line);
    if (*line == '[' && read_title(reader, line) < 0) {
        reader->failed_line = reader->line;
        return NULL;
    }

    size_t kept = *line == '[' ? strlen(line) : strcspn(line, "=:");
    kept += line[kept] != '\0';
    reader->value = text_trim(line + kept);
    if (snprintf(out, (size_t)size, "%.*s\n", (int)kept, line) < size)
        return out;
    error_set(&reader->why, "the name is longer than the limit of %d bytes", size - 3);
    reader->failed_line = reader->line;
    return NULL;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* In "alice ; bob" or "alice ; bob ; carol", what looks like a comment is as likely to be the rest
 * of the list. */
static bool may_be_names(const char *comment)
{
    const char *at = comment + strspn(comment, ";, \t");

    if (!*at)
        return false;
    for (; *at; at += strspn(at, ";, \t")) {
        at += strcspn(at, ";, \t");
        at += strspn(at, " \t");
        if (*at && !strchr(";,", *at))
            return false;
    }
    return true;
}

static int take(struct reader *reader, const char *section, const char *name, char *value)
{
    char bare_section[CONFIG_TEXT_SIZE];

    if (reader->named)
        return section_set(reader->named, name, unquote(value), &reader->why);
    TEXT_COPY(bare_section, section);
    const struct config_key *key = config_key_find(text_trim(bare_section), name, &reader->why);
    if (!key)
        return -1;
    int *seen = &reader->set_on_line[key - config_key_at(0)];
    if (*seen)
        return error_set(&reader->why, "'%s' is already set on line %d", key->name, *seen);
    *seen = reader->line;

    bool is_list = config_is_list(key);
    if ((is_list || key->parse == config_parse_nodes) && *value && may_be_names(reader->comment))
        return error_set(&reader->why,
                         "%s: '%.64s' could be a comment or more names; begin a comment with #, "
                         "and put commas between names",
                         key->name, reader->comment + strspn(reader->comment, " \t"));
    if (key->parse(is_list ? value : unquote(value), (char *)reader->config + key->offset,
                   &reader->why) < 0)
        return error_set(&reader->why, "%s: %s", key->name, reader->why.text);
    return 0;
}

static int on_value(void *user, const char *section, const char *name, const char *value)
{
    struct reader *reader = user;

    (void)value;
    if (take(reader, section, name, reader->value) < 0)
        reader->failed_line = reader->line;
    return !reader->failed_line;
}

/* Minutes are dropped with their jobs, so whoever asks for more of them has mixed up the keys. */
static bool are_swapped(usec_t keep_minutes, usec_t keep_jobs, usec_t usual_minutes)
{
    return keep_minutes > keep_jobs && keep_minutes > usual_minutes;
}

int config_load(struct config *config, const char *path, struct error *err)
{
    const char *name = path ? path : CONFIG_DEFAULT_PATH;
    struct reader reader = {.config = config};
    size_t length;

    config_defaults(config);
    usec_t usual_minutes = config->node.keep_minutes;
    char *text = file_load(name, FILE_LIMIT, &length, err);
    if (!text)
        return !path && errno == ENOENT ? 0 : -1;
    if (strlen(text) != length) {
        free(text);
        return error_set(err, "%s holds NUL bytes; if it is UTF-16, save it as UTF-8", name);
    }
    TEXT_COPY(config->path, name);
    reader.rest = text + (text_after(text, "\xef\xbb\xbf") ? 3 : 0);
    int line = ini_parse_stream(read_line, &reader, on_value, &reader);
    free(text);
    if (line < 0)
        return error_memory(err);
    if (line > 0 && line != reader.failed_line)
        return error_set(err, "%s:%d: expected [section] or key = value", name, line);
    if (reader.failed_line)
        return error_set(err, "%s:%d: %s", name, reader.failed_line, reader.why.text);
    if (config->policy.idle_stop <= config->policy.idle_warn)
        return error_set(err, "%s: idle_stop (%s) must be longer than idle_warn (%s), or never",
                         name, duration_format(config->policy.idle_stop).text,
                         duration_format(config->policy.idle_warn).text);
    if (are_swapped(config->node.keep_minutes, config->node.keep_jobs, usual_minutes) ||
        are_swapped(config->hub.keep_minutes, config->hub.keep_jobs, usual_minutes))
        return error_set(err,
                         "%s: keep_minutes is longer than keep_jobs, after which all of a job is "
                         "dropped; are the two swapped?",
                         name);
    return 0;
}

int config_set(struct config *config, const char *section, const char *key, const char *value,
               struct error *err)
{
    if (section_is_named(section)) {
        struct config_section *named = sections_open(&config->sections, section, err);

        return named ? section_set(named, key, value, err) : -1;
    }

    const struct config_key *found = config_key_find(section, key, err);
    return found ? found->parse(value, (char *)config + found->offset, err) : -1;
}
