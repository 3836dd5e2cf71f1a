/* This machine's configuration file and services, as `gputally setup` changes them. */
#include <unistd.h>

#include "cli/client.h"
#include "cli/setup.h"
#include "util/config_edit.h"
#include "util/file.h"
#include "util/text.h"

#define FILE_LIMIT     65536
#define HEALTH_TIMEOUT (10 * SECOND)
#define SERVICE_PATH   "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* What `systemctl edit` writes comes later, and so wins. */
#define DROP_IN "50-scheduler.conf"

int machine_describe(struct machine *machine, const struct cli *cli, const char *write_dir,
                     struct error *err)
{
    struct setup_request *request = &machine->request;
    static struct config plain;

    machine->cli = cli;
    *request = (struct setup_request){.config = &cli->config, .program = machine->program};
    if (file_own_path(machine->program, sizeof(machine->program)) < 0)
        return error_errno(err, "cannot find this program's path");
    if (*cli->config.path && !text_equal(cli->config.path, CONFIG_DEFAULT_PATH))
        request->config_path = file_absolute(cli->config.path, machine->config_path);
    /* A hook has neither our flags nor our environment: it knows only what the file says. */
    if (config_load(&plain, request->config_path, err) < 0)
        return -1;
    if (!text_equal(cli->socket, plain.node.socket))
        request->socket = cli->socket;
    /* Resolved if it exists, so that it can be compared with the site's patterns. */
    if (write_dir)
        request->write_dir = realpath(write_dir, machine->folder)
                                 ? machine->folder
                                 : file_absolute(write_dir, machine->folder);
    return 0;
}

bool machine_has_daemon(const struct machine *machine, const char *name)
{
    int length = (int)(strrchr(machine->program, '/') - machine->program);
    char beside[PATH_MAX + 32], in_sbin[PATH_MAX + 32];

    snprintf(beside, sizeof(beside), "%.*s/%s", length, machine->program, name);
    snprintf(in_sbin, sizeof(in_sbin), "%.*s/../sbin/%s", length, machine->program, name);
    return access(beside, X_OK) == 0 || access(in_sbin, X_OK) == 0;
}

static const char *config_path(const struct machine *machine)
{
    return machine->request.config_path ? machine->request.config_path : CONFIG_DEFAULT_PATH;
}

static int set_key(struct machine *machine, char **text, const struct machine_key *key)
{
    const char *path = config_path(machine);
    bool has = config_edit_has(*text, key->section, key->name);

    if (!key->value || text_equal(key->now, key->value))
        return 0;
    if (has && !key->given) {
        changes_remark(&machine->changes, "%s: keep your [%s] %s = %.200s", path, key->section,
                       key->name, *key->now ? key->now : "none");
        return 0;
    }

    char *edited = config_edit_set(*text, key->section, key->name, key->value);
    if (!edited)
        return -1;
    free(*text);
    *text = edited;
    changes_tell(&machine->changes, "%s: set [%s] %s = %.200s%s", path, key->section, key->name,
                 key->value, has ? ", and turn the old line into a comment" : "");
    return 0;
}

int machine_set_keys(struct machine *machine, const struct machine_key *keys, size_t count,
                     struct error *err)
{
    const char *path = config_path(machine);
    bool exists = *machine->cli->config.path;
    char *text = exists ? file_load(path, FILE_LIMIT, NULL, err) : strdup("");
    int before = machine->changes.count, result = text ? 0 : exists ? -1 : error_memory(err);

    for (size_t i = 0; result == 0 && i < count; i++)
        if (set_key(machine, &text, &keys[i]) < 0)
            result = error_memory(err);
    if (result == 0 && strlen(text) > FILE_LIMIT)
        result = error_set(err, "%s would pass the limit of %d bytes", path, FILE_LIMIT);
    if (result == 0 && machine->changes.count > before && !machine->changes.dry_run &&
        ((!exists && file_make_dirs(SCRIPT_FOLDER, 0755, err) < 0) ||
         file_replace(path, text, exists ? FILE_AS_IT_IS : 0644, err) < 0))
        result = -1;
    free(text);
    return result;
}

/* Only the folder of the scheduler's commands is taken from our PATH: the actor runs as root. */
static void add_path(char *out, size_t size, const char *command)
{
    char folders[4 * PATH_MAX], program[PATH_MAX], usual[PATH_MAX], *rest = folders;

    TEXT_COPY(folders, getenv("PATH"));
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        snprintf(program, sizeof(program), "%s/%s", folder, command);
        snprintf(usual, sizeof(usual), ":%s:", folder);
        if (*folder != '/' || access(program, X_OK) < 0)
            continue;
        if (!strstr(":" SERVICE_PATH ":", usual))
            text_append(out, size, " PATH=%s:" SERVICE_PATH, folder);
        return;
    }
}

int machine_pass_environment(struct machine *machine, const char *unit,
                             const struct scheduler *scheduler, struct error *err)
{
    char names[CONFIG_TEXT_SIZE], *rest = names, settings[1536] = "", text[sizeof(settings) + 128];
    char folder[128], path[sizeof(folder) + 32];

    TEXT_COPY(names, scheduler->variables);
    for (const char *name; (name = strsep(&rest, " "));)
        if (getenv(name))
            text_append(settings, sizeof(settings), " %s=%s", name, getenv(name));
    add_path(settings, sizeof(settings), text_or_empty(scheduler->command));
    snprintf(folder, sizeof(folder), "/etc/systemd/system/%s.service.d", unit);
    snprintf(path, sizeof(path), "%s/" DROP_IN, folder);
    if (!*settings || (machine->changes.services && access(path, F_OK) == 0))
        return 0;
    if (!machine->changes.services || !text_is_printable(settings) || strpbrk(settings, "\"'\\%") ||
        strlen(settings) == sizeof(settings) - 1) {
        changes_remark(&machine->changes, "Give %s this environment:%s", unit, settings);
        return 0;
    }
    changes_tell(&machine->changes, "%s: write Environment=%s", path, settings + 1);
    snprintf(text, sizeof(text), "# Made by 'gputally setup hub'.\n[Service]\nEnvironment=%s\n",
             settings + 1);
    if (!machine->changes.dry_run &&
        (file_make_dirs(folder, 0755, err) < 0 || file_replace(path, text, 0644, err) < 0))
        return -1;
    return changes_systemctl(&machine->changes, "daemon-reload", NULL, err);
}

/* So a run that was cut short is finished by the next. */
static bool listens_elsewhere(const struct machine_daemon *daemon)
{
    json_t *health = NULL;

    if (daemon->listen)
        client_request(daemon->socket, "/api/v1/health", NULL, HEALTH_TIMEOUT, &health, NULL);

    bool elsewhere = daemon->listen && !text_equal(field_text(health, "listen"), daemon->listen);
    json_decref(health);
    return elsewhere;
}

int machine_start(struct machine *machine, const struct machine_daemon *daemon, struct error *err)
{
    struct changes *changes = &machine->changes;
    const char *unit = daemon->unit;

    if (!changes->services) {
        if (changes->count > 0)
            changes_remark(changes, "Start or restart %s yourself, with that file.", unit);
        return 0;
    }
    if (!changes_unit_is("is-enabled", unit) && changes_systemctl(changes, "enable", unit, err) < 0)
        return -1;
    if (!changes_unit_is("is-active", unit))
        return changes_systemctl(changes, "start", unit, err);
    if (daemon->outdated || listens_elsewhere(daemon))
        return changes_systemctl(changes, "restart", unit, err);
    return 0;
}
