#include "util/service.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/array.h"
#include "util/config_keys.h"
#include "util/file.h"
#include "util/help.h"
#include "util/log.h"
#include "util/text.h"

#define DESCRIPTORS 8192

enum {
    STATE_DIR,
    SOCKET,
    LISTEN,
    NODE_NAME,
    OVERRIDES,
};

static const char *const keys[OVERRIDES] = {"state_dir", "socket", "listen", "name"};
static const struct option options[] = {
    {"state-dir", required_argument, NULL, STATE_DIR},
    {"socket", required_argument, NULL, SOCKET},
    {"listen", required_argument, NULL, LISTEN},
    {"node-name", required_argument, NULL, NODE_NAME},
    {"config", required_argument, NULL, 'c'},
    {"check-config", no_argument, NULL, 'C'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static int read_file(const struct service *service, struct config *config, struct error *err)
{
    if (config_load(config, service->path, err) < 0)
        return -1;
    return service->check ? service->check(config, err) : 0;
}

static int override(const struct service *service, const char *const values[OVERRIDES],
                    struct config *config)
{
    for (int i = 0; i < OVERRIDES; i++) {
        char absolute[PATH_MAX];
        const char *value =
            i <= SOCKET && values[i] ? file_absolute(values[i], absolute) : values[i];
        struct error err;

        if (value && config_set(config, service->section, keys[i], value, &err) < 0) {
            log_error("--%s: %s", options[i].name, err.text);
            return -1;
        }
    }
    return 0;
}

/* Commands that we run must not take the socket for their own. */
static void find_manager(struct service *service)
{
    const char *name = getenv("NOTIFY_SOCKET");

    if (name && (*name == '/' || *name == '@') && strlen(name) < sizeof(service->manager))
        snprintf(service->manager, sizeof(service->manager), "%s", name);
    else if (name && *name)
        log_warning("NOTIFY_SOCKET does not name a Unix socket, so no notice is sent");
    unsetenv("NOTIFY_SOCKET");
}

int service_configure(struct service *service, int argc, char **argv, struct config *config)
{
    const char *values[OVERRIDES] = {NULL};
    bool only_check = false;
    struct error err;
    int option;

    /* Until the event loop takes it as the sign to reload. */
    signal(SIGHUP, SIG_IGN);
    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
        if (option == 'h')
            return fputs(help_find(service->command)->text, stdout) < 0;
        if (option == 'V')
            return printf("%s " GPUTALLY_VERSION "\n", service->program) < 0;
        if (option == '?' || (option == NODE_NAME && !text_equal(service->section, "node"))) {
            log_error("%ssee %s --help", option == '?' ? "" : "--node-name is gputallyd's; ",
                      service->program);
            return 2;
        }
        if (option == 'C')
            only_check = true;
        else
            *(option == 'c' ? &service->path : &values[option]) = optarg;
    }
    if (optind < argc) {
        log_error("unexpected argument '%s'; see %s --help", argv[optind], service->program);
        return 2;
    }
    if (read_file(service, &service->file, &err) < 0) {
        log_error("%s", err.text);
        return 1;
    }
    *config = service->file;
    if (override(service, values, config) < 0)
        return 2;
    if (only_check && *config->path)
        return printf("%s is valid\n", config->path) < 0;
    if (only_check)
        return puts(CONFIG_DEFAULT_PATH " does not exist, so the defaults apply") < 0;
    find_manager(service);
    return -1;
}

int service_claim(const struct service *service, const char *folder, struct error *err)
{
    struct rlimit limit;
    char path[PATH_MAX];

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max < DESCRIPTORS ? limit.rlim_max : DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    if (file_make_dirs(folder, 0755, err) < 0)
        return -1;
    snprintf(path, sizeof(path), "%s/lock", folder);

    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_errno(err, "cannot use the state directory %s", folder);
    /* A record lock, since a child that has just been forked would share a flock(). */
    if (lockf(fd, F_TLOCK, 0) == 0)
        return 0;
    return errno == EAGAIN || errno == EACCES
               ? error_set(err, "another %s is using %s", service->program, folder)
               : error_errno(err, "cannot lock %s", path);
}

static void take_changes(struct service *service, const struct config *fresh, struct config *config)
{
    char taken[600] = "", left[600] = "";
    const struct config_key *key;

    for (size_t i = 0; (key = config_key_at(i)); i++) {
        const char *value = (const char *)fresh + key->offset;
        char *before = (char *)&service->file + key->offset, dotted[80];

        if (memcmp(before, value, key->size) == 0)
            continue;
        snprintf(dotted, sizeof(dotted), "%s.%s", key->section, key->name);

        char *list = text_in_list(service->fixed, dotted) ? left : taken;
        text_append(list, sizeof(taken), "%s[%s] %s", *list ? ", " : "", key->section, key->name);
        if (list == taken) {
            memcpy(before, value, key->size);
            memcpy((char *)config + key->offset, value, key->size);
        }
    }
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both began as zeros. */
    if (memcmp(&service->file.sections, &fresh->sections, sizeof(fresh->sections)) != 0)
        text_append(taken, sizeof(taken), "%sthe sections with a name", *taken ? ", " : "");
    memcpy(&service->file.sections, &fresh->sections, sizeof(fresh->sections));
    config->sections = fresh->sections;
    TEXT_COPY(config->path, fresh->path);
    if (*left)
        log_warning("these change only at a restart: %s", left);
    log_info("reloaded %s: %s%s", *fresh->path ? fresh->path : "the defaults",
             *taken ? "changed " : "no change", taken);
}

bool service_reload(struct service *service, struct config *config)
{
    struct config *fresh = malloc(sizeof(*fresh));
    struct error err = {"out of memory"};
    bool good = fresh && read_file(service, fresh, &err) == 0;
    char state[sizeof(err.text) + 64];

    if (good)
        take_changes(service, fresh, config);
    else
        log_error("%s; the old settings stay in use", err.text);
    free(fresh);
    /* `systemctl status` shows it. */
    snprintf(state, sizeof(state), "STATUS=%s%s", good ? "" : "Not reloaded: ",
             good ? "" : text_printable(err.text, sizeof(err.text), err.text));
    service_notify(service, state);
    return good;
}

void service_notify(const struct service *service, const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(service->manager);

    if (length == 0)
        return;
    memcpy(address.sun_path, service->manager, length);
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        log_warning("cannot send a notice to %s: %s", service->manager, strerror(errno));
    if (fd >= 0)
        close(fd);
}
