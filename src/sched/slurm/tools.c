#include "sched/slurm/commands.h"

#include <stdio.h>
#include <unistd.h>

#include "sched/listing.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

#define MAX_ARGS        16
#define COMMAND_TIMEOUT (10 * SECOND)
#define OUTPUT_LIMIT    (64 << 20)
#define USUAL_FOLDERS                                                                              \
    "/usr/bin:/usr/local/bin:/opt/slurm/bin:/opt/slurm/current/bin:/usr/local/slurm/bin"

typedef ARRAY(char *) string_list;

static bool find_in(const char *folders, const char *name, char path[PATH_MAX])
{
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");

        /* Root runs nothing from a folder that is relative to wherever it happens to stand. */
        if (*folders == '/' &&
            snprintf(path, PATH_MAX, "%.*s/%s", (int)length, folders, name) < PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

static bool find_command(const struct config *config, const char *name, char path[PATH_MAX])
{
    return find_in(config->slurm.bin_dir, name, path) || find_in(getenv("PATH"), name, path) ||
           find_in(USUAL_FOLDERS, name, path);
}

bool slurm_installed(const struct config *config)
{
    char path[PATH_MAX];

    return find_command(config, "squeue", path);
}

static bool changes_answers(const char *variable)
{
    static const char *const starts[] = {
        "SQUEUE_",
        "SCONTROL_",
        "SINFO_",
        "SCANCEL_",
        "SPRIO_",
        "SACCT_",
        "SLURM_CLUSTERS=",
        "SLURM_BITSTR_LEN=",
        "SLURM_JSON=",
        "SLURM_YAML=",
        "SLURM_DEBUG_FLAGS=",
        "SLURM_TIME_FORMAT=",
    };

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_after(variable, starts[i]))
            return true;
    return false;
}

static int add(string_list *list, const char *start, const char *rest, size_t length)
{
    char **slot = array_push(list);

    if (slot && asprintf(slot, "%s%.*s", start, (int)length, rest) >= 0)
        return 0;
    if (slot)
        *slot = NULL;
    return -1;
}

static int list_changes(const struct config *config, const char *const env[], string_list *changes)
{
    /* To putenv(), a name without a value means its removal. */
    for (char **variable = environ; variable && *variable; variable++)
        if (changes_answers(*variable) && add(changes, "", *variable, strcspn(*variable, "=")) < 0)
            return -1;
    for (; env && *env; env++)
        if (add(changes, "", *env, strlen(*env)) < 0)
            return -1;
    if (*config->slurm.conf &&
        add(changes, "SLURM_CONF=", config->slurm.conf, strlen(config->slurm.conf)) < 0)
        return -1;
    return array_push(changes) ? 0 : -1;
}

int slurm_tools_run(const struct config *config, const char *const args[], const char *const env[],
                    bool whole_queue, struct command_result *result, struct error *err)
{
    char path[PATH_MAX];
    const char *argv[MAX_ARGS + 1] = {path};
    string_list changes = {0};
    int status;

    if (!find_command(config, args[0], path))
        return error_set(err, "cannot find %s; set [slurm] bin_dir to its folder", args[0]);
    for (size_t i = 1; i < MAX_ARGS && args[i]; i++)
        argv[i] = args[i];
    if (list_changes(config, env, &changes) < 0)
        status = error_memory(err);
    else
        status = command_run(argv, (const char *const *)changes.at,
                             whole_queue ? LISTING_TIMEOUT : COMMAND_TIMEOUT,
                             whole_queue ? LISTING_OUTPUT_LIMIT : OUTPUT_LIMIT, result, err);
    ARRAY_FOREACH(change, &changes)
        free(*change);
    array_free(&changes);
    return status;
}

int slurm_tools_fail(const char *name, struct command_result *result, struct error *err)
{
    /* Warnings about the configuration come first, and the reason last. */
    const char *last = strrchr(result->errors, '\n');

    free(result->out);
    result->out = NULL;
    return error_set(err, "%s failed with status %d: %s", name, result->status,
                     last ? last + 1 : result->errors);
}

char *slurm_tools_output(const struct config *config, const char *const args[],
                         const char *const env[], struct error *err)
{
    struct command_result result;

    if (slurm_tools_run(config, args, env, true, &result, err) < 0)
        return NULL;
    if (result.status != 0)
        slurm_tools_fail(args[0], &result, err);
    return result.out;
}

bool slurm_tools_next_setting(char **rest, const char **key, const char **value)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        char *sign = strstr(line, " =");

        if (!sign)
            continue;
        *sign = '\0';
        /* From 24.11, the keys are "Prolog[0]" and so on. */
        line[strcspn(line, "[")] = '\0';
        *key = text_trim(line);
        *value = text_trim(sign + 2);
        *value = text_equal(*value, "(null)") ? "" : *value;
        return true;
    }
    return false;
}

int slurm_tools_version(const struct config *config)
{
    const char *args[] = {"scontrol", "--version", NULL};
    struct command_result result;
    int year, month;

    if (slurm_tools_run(config, args, NULL, false, &result, NULL) < 0)
        return 0;
    bool known = result.status == 0 && sscanf(result.out, "%*s %2d.%2d", &year, &month) == 2;
    free(result.out);
    return known ? year * 100 + month : 0;
}
