/* The settings go into this host's own configuration, so hosts without gputally are left alone.
 * What an earlier run put there is taken out first, so a second run changes nothing. */
#include "sched/gridengine/cli.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "sched/gridengine/job.h"
#include "util/array.h"
#include "util/text.h"

#define QCONF_TIMEOUT (20 * SECOND)
#define HEADING       SCRIPT_HEADING("gridengine")

static const char *const stages[] = {"prolog", "epilog"};

struct site {
    const struct setup_request *request;
    struct gridengine_host host;
    char folder[PATH_MAX];
};

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static bool sets(const char *line, const char *key)
{
    const char *rest = text_after(line, key);

    return rest && (*rest == ' ' || *rest == '\t');
}

int gridengine_value(const char *text, const char *key, char value[QCONF_VALUE_SIZE],
                     struct error *err)
{
    value[0] = '\0';
    for (const char *line = text; line && *line; line = next_line(line)) {
        if (!sets(line, key))
            continue;
        line += strlen(key);
        line += strspn(line, " \t");
        if (snprintf(value, QCONF_VALUE_SIZE, "%.*s", (int)strcspn(line, "\n"), line) >=
            QCONF_VALUE_SIZE)
            return error_set(err, "the site's %s is longer than %d bytes", key,
                             QCONF_VALUE_SIZE - 1);
        if (strcasecmp(value, "none") == 0)
            value[0] = '\0';
        return 1;
    }
    return 0;
}

int gridengine_host_value(const struct gridengine_host *host, const char *key,
                          char value[QCONF_VALUE_SIZE], struct error *err)
{
    int found = gridengine_value(host->local, key, value, err);

    return found ? found : gridengine_value(host->global, key, value, err);
}

char *gridengine_qconf(const char *option, const char *argument, struct error *err)
{
    return gridengine_ask((const char *[]){"qconf", option, argument, NULL}, QCONF_TIMEOUT, err);
}

char *gridengine_host_queues(const struct gridengine_host *host)
{
    char pattern[sizeof(host->name) + 2];

    snprintf(pattern, sizeof(pattern), "*@%s", host->name);
    return gridengine_ask((const char *[]){"qselect", "-q", pattern, NULL}, QCONF_TIMEOUT, NULL);
}

/* No shell stands between Grid Engine and the hook: it would start as root with the submitter's
 * environment. The site's own command follows "--", where Grid Engine still expands it. */
static void hook_command(const struct setup_request *request, const char *stage, const char *now,
                         char *command, size_t size)
{
    char ours[32];

    snprintf(ours, sizeof(ours), " gridengine %s", stage);

    const char *earlier = strstr(now, ours);
    const char *kept = earlier ? text_after(earlier + strlen(ours), " -- ") : now;
    snprintf(command, size, "root@%s", request->program);
    if (request->config_path)
        text_append(command, size, " --config %s", request->config_path);
    if (request->socket)
        text_append(command, size, " --socket %s", request->socket);
    text_append(command, size, "%s", ours);
    if (kept && *kept)
        text_append(command, size, " -- %s", kept);
}

static int put_host_settings(FILE *out, const struct site *site, struct error *err)
{
    char value[QCONF_VALUE_SIZE], command[4 * QCONF_VALUE_SIZE], *rest = value;

    fprintf(out, "cat >%s <<'END'\n", site->host.name);
    for (const char *line = site->host.local; line && *line; line = next_line(line))
        if (*line != '#' && !sets(line, "load_sensor") && !sets(line, "prolog") &&
            !sets(line, "epilog"))
            fprintf(out, "%.*s\n", (int)strcspn(line, "\n"), line);
    if (gridengine_host_value(&site->host, "load_sensor", value, err) < 0)
        return -1;
    fputs("load_sensor ", out);
    for (const char *sensor; (sensor = strsep(&rest, ", "));)
        if (*sensor && !strstr(sensor, GRIDENGINE_SENSOR))
            fprintf(out, "%s,", sensor);
    fprintf(out, "%s" GRIDENGINE_SENSOR "\n", site->folder);
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        if (gridengine_host_value(&site->host, stages[i], value, err) < 0)
            return -1;
        hook_command(site->request, stages[i], value, command, sizeof(command));
        fprintf(out, "%s %s\n", stages[i], command);
    }
    fprintf(out, "END\nqconf %s %s\n", site->host.local ? "-Mconf" : "-Aconf", site->host.name);
    if (!site->host.local)
        fputs("# A running sge_execd notices a new configuration only if the global one is saved.\n"
              "qconf -sconf global >global\nqconf -Mconf global\n",
              out);
    return 0;
}

/* A queue's own prolog or epilog would run in place of the host's. */
static int put_queue_settings(FILE *out, const struct site *site, const char *queue,
                              struct error *err)
{
    char value[QCONF_VALUE_SIZE], command[4 * QCONF_VALUE_SIZE];
    char *settings = gridengine_qconf("-sq", queue, err);
    int result = settings ? 0 : -1;

    for (size_t i = 0; result >= 0 && i < COUNT_OF(stages); i++) {
        if ((result = gridengine_value(settings, stages[i], value, err)) < 0 || !*value)
            continue;
        hook_command(site->request, stages[i], value, command, sizeof(command));
        fprintf(out, "qconf -mattr queue %s ", stages[i]);
        script_put_quoted(out, command);
        fputc(' ', out);
        script_put_quoted(out, queue);
        fputc('\n', out);
    }
    free(settings);
    return result < 0 ? -1 : 0;
}

static int put_queues(FILE *out, const struct site *site, struct error *err)
{
    int result = 0;

    char *queues = gridengine_host_queues(&site->host), *rest = queues;
    for (const char *queue; result == 0 && (queue = strsep(&rest, "\n"));)
        if (*queue)
            result = put_queue_settings(out, site, queue, err);
    free(queues);
    return result;
}

static int put_sensor(FILE *out, const struct site *site, struct error *err)
{
    struct script sensor = {0};
    size_t size;
    FILE *script = open_memstream(&sensor.text, &size);
    int result = 0;

    if (!script)
        return error_memory(err);
    /* Grid Engine passes a sensor no arguments. */
    fputs(HEADING "exec ", script);
    script_put_program(script, site->request);
    fputs(" gridengine sensor\n", script);
    snprintf(sensor.path, sizeof(sensor.path), "%s" GRIDENGINE_SENSOR, site->folder);
    if (fclose(script) != 0)
        result = error_memory(err);
    else if (!site->request->write_dir)
        fprintf(out, "mkdir -p %s\ncat >%s <<'END'\n%sEND\nchmod 755 %s\n", site->folder,
                sensor.path, sensor.text, sensor.path);
    else
        result = scripts_write(&sensor, 1, site->folder, HEADING, err);
    free(sensor.text);
    return result;
}

static int put_script(FILE *out, const struct site *site, const char *why_blind, struct error *err)
{
    char reason[256];

    fputs("# gputally: run this with sh on each GPU host, as root, where qconf may change the\n"
          "# cluster. It keeps the site's own load sensors, prologs and epilogs.\n"
          "set -e\n",
          out);
    if (!site->host.global)
        fprintf(out,
                "# The present settings could not be read: %s\n"
                "echo 'Run gputally setup again where qconf works.' >&2; exit 1\n",
                text_printable(reason, sizeof(reason), why_blind));
    fputs("scratch=$(mktemp -d)\ntrap 'rm -r \"$scratch\"' EXIT\ncd \"$scratch\"\ngpus=$(", out);
    script_put_program(out, site->request);
    fputs(site->request->socket ? "" : " --local", out);
    fputs(" status --csv | sed 1d | grep -c .)\n", out);
    if (put_sensor(out, site, err) < 0)
        return -1;
    fprintf(out,
            "qconf -sc >complexes\n"
            "if ! grep -q '^" GRIDENGINE_RESOURCE " ' complexes; then\n"
            "    echo '" GRIDENGINE_RESOURCE " " GRIDENGINE_RESOURCE
            " INT <= YES YES 0 0' >>complexes\n"
            "    qconf -Mc complexes\n"
            "fi\n"
            "qconf -mattr exechost complex_values " GRIDENGINE_RESOURCE "=$gpus %s\n",
            site->host.name);
    if (put_host_settings(out, site, err) < 0)
        return -1;
    return site->host.global ? put_queues(out, site, err) : 0;
}

/* Grid Engine has no quoting: it splits at spaces and commas, and gives '$' and '@' a meaning. */
static int check_word(const char *word, struct error *err)
{
    if (word && (!text_is_printable(word) || strpbrk(word, " ,$@'\"\\`;&|<>()[]{}*?#=")))
        return error_set(err, "Grid Engine's settings cannot name '%.200s'", word);
    return 0;
}

int gridengine_setup(const struct setup_request *request, FILE *out, struct error *err)
{
    struct site site = {.request = request};
    struct error blind = {""};
    char *text = NULL;
    size_t size;

    TEXT_COPY(site.folder, request->write_dir ? request->write_dir : SCRIPT_FOLDER);
    if (gethostname(site.host.name, sizeof(site.host.name) - 1) < 0)
        return error_errno(err, "cannot learn this host's name");
    if (check_word(request->program, err) < 0 || check_word(request->config_path, err) < 0 ||
        check_word(request->socket, err) < 0 || check_word(site.folder, err) < 0 ||
        check_word(site.host.name, err) < 0)
        return -1;

    FILE *script = open_memstream(&text, &size);
    if (!script)
        return error_memory(err);
    if ((site.host.global = gridengine_qconf("-sconf", "global", &blind)))
        site.host.local = gridengine_qconf("-sconf", site.host.name, NULL);

    int result = put_script(script, &site, blind.text, err);
    if (fclose(script) != 0)
        result = error_memory(err);
    if (result == 0)
        fputs(text, out);
    free(text);
    free(site.host.global);
    free(site.host.local);
    return result;
}
