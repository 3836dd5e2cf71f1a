#include "sched/lsf/site.h"

#include <glob.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define FILE_LIMIT   (16 << 20)
#define MOST_COLUMNS 12
#define BLANKS       " \t"

struct reader {
    struct lsf_site *site;
    char conf_dir[PATH_MAX], batch_dir[PATH_MAX];
    char section[32];
    char *columns[MOST_COLUMNS]; /* the heading of the section's table */
    bool short_of_memory;
    /* IBM's: whether amounts are for each slot. The resource's own (1 or -1) comes before the
     * rest's. */
    int method;
    bool all_per_slot;
};

static bool is(const char *word, const char *wanted)
{
    return word && strcasecmp(word, wanted) == 0;
}

/* Cuts "KEY = VALUE" in two, and returns the value without its quotes; or NULL. */
static char *split_setting(char *line)
{
    char *value = strchr(line, '=');

    if (!value)
        return NULL;
    *value = '\0';
    text_trim(line);
    value = text_trim(value + 1);

    size_t length = strlen(value);
    if (length < 2 || value[0] != '"' || value[length - 1] != '"')
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* What stands in parentheses is one cell. */
static void split_row(char *line, char *cells[MOST_COLUMNS])
{
    for (size_t i = 0; i < MOST_COLUMNS; i++) {
        line += strspn(line, BLANKS);
        cells[i] = *line ? line : NULL;
        for (int depth = 0; *line && (depth > 0 || !strchr(BLANKS, *line)); line++)
            depth += (*line == '(' || *line == '[') - (*line == ')' || *line == ']');
        if (*line)
            *line++ = '\0';
    }
}

static const char *cell(const struct reader *reader, char *const cells[], const char *column)
{
    for (size_t i = 0; i < MOST_COLUMNS; i++)
        if (is(reader->columns[i], column) && cells[i] && !text_equal(cells[i], "()"))
            return cells[i];
    return "";
}

static void note_resource(struct reader *reader, char *const cells[])
{
    struct lsf_site *site = reader->site;
    const char *name = cell(reader, cells, "RESOURCENAME");

    for (size_t i = 0; i < MOST_COLUMNS && !*site->dropped; i++)
        if (!cells[i] != !reader->columns[i])
            TEXT_COPY(site->dropped, cells[0]);
    if (!*site->lookalike && strcasestr(name, "gpu") && !text_after(name, "ngpus") &&
        !text_equal(name, site->resource) && is(cell(reader, cells, "TYPE"), "Numeric"))
        TEXT_COPY(site->lookalike, name);
}

static void take_row(struct reader *reader, char *line)
{
    struct lsf_site *site = reader->site;
    char *cells[MOST_COLUMNS];

    if (!reader->columns[0]) {
        split_row(line, reader->columns);
        return;
    }
    split_row(line, cells);
    if (is(reader->section, "Resource"))
        note_resource(reader, cells);
    if (!text_equal(cell(reader, cells, "RESOURCENAME"), site->resource) &&
        !text_equal(cell(reader, cells, "RESOURCE"), site->resource))
        return;
    if (is(reader->section, "ReservationUsage")) {
        reader->method = is(cell(reader, cells, "METHOD"), "PER_TASK") ||
                                 is(cell(reader, cells, "METHOD"), "PER_SLOT")
                             ? 1
                             : -1;
        return;
    }
    if (is(reader->section, "ResourceMap")) {
        TEXT_COPY(site->location, cell(reader, cells, "LOCATION"));
        site->per_job = !strstr(site->location, "default");
        return;
    }
    site->declared = true;
    site->dynamic = *cell(reader, cells, "INTERVAL") != '\0';
    site->increasing = is(cell(reader, cells, "INCREASING"), "Y");
    site->released = !is(cell(reader, cells, "RELEASE"), "N");
}

static void take_queue_setting(struct lsf_queue *queue, const char *key, const char *value)
{
    if (is(key, "QUEUE_NAME"))
        TEXT_COPY(queue->name, value);
    else if (is(key, "RES_REQ"))
        TEXT_COPY(queue->res_req, value);
    else if (is(key, "JOB_STARTER"))
        TEXT_COPY(queue->starter, value);
    else if (is(key, "REQUEUE_EXIT_VALUES"))
        TEXT_COPY(queue->requeue, value);
}

static void take_setting(struct reader *reader, const char *key, const char *value)
{
    struct lsf_site *site = reader->site;
    double seconds;

    if (is(reader->section, "Queue") && site->queues.count > 0)
        take_queue_setting(&site->queues.at[site->queues.count - 1], key, value);
    else if (is(key, "LSF_CONFDIR"))
        TEXT_COPY(reader->conf_dir, value);
    else if (is(key, "LSB_CONFDIR"))
        TEXT_COPY(reader->batch_dir, value);
    else if (is(key, "LSF_SERVERDIR"))
        TEXT_COPY(site->server_dir, value);
    else if (is(key, "LSF_BINDIR"))
        TEXT_COPY(site->bin_dir, value);
    else if (is(key, "RESOURCE_RESERVE_PER_TASK") || is(key, "RESOURCE_RESERVE_PER_SLOT"))
        reader->all_per_slot = is(value, "Y");
    else if (is(key, "LSB_GPU_NEW_SYNTAX"))
        site->native = is(value, "Y") || is(value, "extend");
    else if (is(key, "ELIM_POLL_INTERVAL") && decimal_parse(value, &seconds, NULL) == 0 &&
             seconds <= 5)
        site->poll = (usec_t)(seconds * (double)SECOND);
}

static void take_line(struct reader *reader, char *line)
{
    size_t first = strcspn(line, BLANKS);
    const char *value;

    if (first == 5 && strncasecmp(line, "Begin", first) == 0) {
        TEXT_COPY(reader->section, text_trim(line + first));
        reader->columns[0] = NULL;
        if (is(reader->section, "Queue") && !array_push(&reader->site->queues))
            reader->short_of_memory = true;
    } else if (first == 3 && strncasecmp(line, "End", first) == 0) {
        reader->section[0] = '\0';
    } else if (text_in_list_any_case("Resource ResourceMap ReservationUsage", reader->section)) {
        take_row(reader, line);
    } else if ((value = split_setting(line))) {
        take_setting(reader, line, value);
    }
}

/* If the file is not there, its path is emptied. */
static int read_file(struct reader *reader, char *path, struct error *err)
{
    char *text = *path ? file_load(path, FILE_LIMIT, NULL, err) : NULL, *line;

    if (!text && *path && errno != ENOENT)
        return -1;
    if (!text) {
        *path = '\0';
        return 0;
    }
    for (char *fold = text; (fold = strstr(fold, "\\\n"));)
        fold[0] = fold[1] = ' ';
    reader->section[0] = '\0';
    for (char *rest = text; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        if (*(line = text_trim(line)))
            take_line(reader, line);
    }
    free(text);
    return reader->short_of_memory ? error_memory(err) : 0;
}

/* The first match that is not an editor's or an installer's copy: those have longer names. */
static void find_file(const char *folder, const char *pattern, char path[PATH_MAX])
{
    char whole[PATH_MAX];
    glob_t found;

    if (*path || snprintf(whole, sizeof(whole), "%s/%s", folder, pattern) >= PATH_MAX ||
        glob(whole, 0, NULL, &found) != 0)
        return;
    text_copy(path, PATH_MAX, found.gl_pathv[0]);
    globfree(&found);
}

/* OpenLava counts a host's own resource for each slot. IBM's LSF does so only if it is told to. */
static int read_counting(struct reader *reader, struct error *err)
{
    static const char *const patterns[] = {"*/configdir/lsb.params", "*/configdir/lsb.resources"};

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        char path[PATH_MAX] = "";

        find_file(reader->batch_dir, patterns[i], path);
        if (read_file(reader, path, err) < 0)
            return -1;
    }
    reader->site->per_job =
        reader->method ? reader->method < 0 : reader->site->per_job || !reader->all_per_slot;
    return 0;
}

int lsf_site_read(struct lsf_site *site, const char *resource, struct error *err)
{
    const char *env_dir = getenv("LSF_ENVDIR"), *server_dir = getenv("LSF_SERVERDIR");
    struct reader reader = {.site = site};
    char master_elim[PATH_MAX] = "";

    *site = (struct lsf_site){.poll = 5 * SECOND, .resource = resource};
    TEXT_COPY(reader.conf_dir, env_dir && *env_dir ? env_dir : "/etc");
    TEXT_COPY(site->conf, reader.conf_dir);
    text_append(site->conf, sizeof(site->conf), "/lsf.conf");
    if (read_file(&reader, site->conf, err) < 0)
        return -1;
    if (!*site->conf)
        return 0;
    /* IBM's depends on the machine's type, so its profile sets it. */
    if (!*site->server_dir)
        TEXT_COPY(site->server_dir, server_dir);
    find_file(site->server_dir, "melim", master_elim);
    site->runs_every_elim = *master_elim != '\0';
    if (!*reader.batch_dir)
        TEXT_COPY(reader.batch_dir, reader.conf_dir);
    find_file(reader.conf_dir, "lsf.shared", site->shared);
    find_file(reader.conf_dir, "lsf.cluster.*", site->cluster);
    find_file(reader.batch_dir, "lsb.queues", site->queue_file);
    find_file(reader.batch_dir, "*/configdir/lsb.queues", site->queue_file);
    if (read_file(&reader, site->shared, err) < 0 || read_file(&reader, site->cluster, err) < 0 ||
        (site->runs_every_elim && read_counting(&reader, err) < 0))
        return -1;
    return read_file(&reader, site->queue_file, err);
}

void lsf_site_free(struct lsf_site *site)
{
    array_free(&site->queues);
}
