/* gputally-hub: its arguments, its accounts, its folders and its sockets. */
#include <stdio.h>
#include <unistd.h>

#include "hub/hub.h"
#include "util/file.h"
#include "util/log.h"
#include "util/service_ids.h"
#include "util/text.h"

#define HUB_ACCOUNT "gputally-hub" /* that the packages make */
#define LOOKUP_WAIT (30 * SECOND)

static int check_settings(const struct config *config, struct error *err)
{
    return collector_each_address(config->hub.nodes, NULL, NULL, err) < 0 ? -1
                                                                          : gate_check(config, err);
}

static struct service service = {
    .program = "gputally-hub",
    .command = "gputally-hub",
    .section = "hub",
    .fixed = "hub.state_dir hub.socket hub.listen hub.database hub.user hub.node_user "
             "policy.scheduler",
    .check = check_settings,
};

static int find_accounts(struct hub *hub, struct error *err)
{
    const struct config *config = &hub->config;
    struct user found;

    hub->starter = hub->node_uids[1] = geteuid();
    if (config->hub.node_user[0]) {
        if (user_find(config->hub.node_user, LOOKUP_WAIT, &found, err) < 0)
            return error_set(err, "[hub] node_user: %s", err->text);
        hub->node_uids[0] = hub->node_uids[1] = found.uid;
    }
    if (account_find(&hub->account, config->hub.user, HUB_ACCOUNT, HUB_UID, err) < 0)
        return error_set(err, "[hub] user: %s", err->text);
    return 0;
}

/* The state directory stays root's, for what only root may write, and the books are in a folder of
 * the hub's account. hub->ledger is then the SQLite file. */
static int prepare(struct hub *hub, struct error *err)
{
    const char *folder = hub->config.hub.state_dir;

    snprintf(hub->books, sizeof(hub->books), "%s/" CONFIG_HUB_BOOKS, folder);
    snprintf(hub->ledger, sizeof(hub->ledger), "%s/" STORE_HUB_FILE, hub->books);
    if (find_accounts(hub, err) < 0 || service_claim(&service, folder, err) < 0 ||
        file_make_dirs(hub->books, 0700, err) < 0)
        return -1;
    return account_give_folder(&hub->account, hub->books, err);
}

static int move(struct hub *hub, struct error *err)
{
    if (!hub->config.hub.database[0])
        return error_set(err, "first set [hub] database to the postgresql:// URL to move to");
    if (prepare(hub, err) < 0 || account_become(&hub->account, hub->books, err) < 0)
        return -1;
    if (access(hub->ledger, F_OK) < 0)
        return error_errno(err, "there is nothing to move: %s", hub->ledger);

    int64_t rows = store_move(hub->ledger, hub->config.hub.database, err);
    if (rows >= 0)
        printf("Copied %lld rows to PostgreSQL. Start the hub, and delete %s once it answers.\n",
               (long long)rows, hub->ledger);
    return rows < 0 ? -1 : 0;
}

/* By this `gputally backup` finds the books of the hub on that socket. */
static void link_books(const struct hub *hub)
{
    char beside[PATH_MAX];

    snprintf(beside, sizeof(beside), "%s." CONFIG_HUB_BOOKS, hub->config.hub.socket);
    unlink(beside);
    if (symlink(hub->books, beside) < 0)
        log_warning("cannot link %s to the books: %s", beside, strerror(errno));
}

static int serve(struct hub *hub, struct error *err)
{
    const struct config *config = &hub->config;
    static char bound[80];
    int listeners[2];

    if (gethostname(hub->name, sizeof(hub->name) - 1) == 0)
        hub->name[strcspn(hub->name, ".")] = '\0';
    text_printable(hub->name, sizeof(hub->name), hub->name);
    if (prepare(hub, err) < 0 || (listeners[0] = server_bind_unix(config->hub.socket, err)) < 0 ||
        server_bind_port(config->hub.listen, CONFIG_HUB_LISTEN, &listeners[1], bound, sizeof(bound),
                         err) < 0)
        return -1;
    link_books(hub);
    hub->tcp_address = listeners[1] >= 0 ? bound : NULL;
    log_info("version %s, with its books in %s, on %s%s%s", GPUTALLY_VERSION,
             config->hub.database[0] ? "PostgreSQL" : hub->ledger, config->hub.socket,
             hub->tcp_address ? " and http://" : "", hub->tcp_address ? bound : "");
    if (config->hub.database[0]) {
        if (access(hub->ledger, F_OK) == 0)
            log_warning("%s is not in use: delete it if it has been moved, or else "
                        "`gputally-hub move` copies it to an empty database",
                        hub->ledger);
        TEXT_COPY(hub->ledger, config->hub.database);
    }

    int result = hub_serve(hub, listeners, err);
    unlink(config->hub.socket);
    return result;
}

int main(int argc, char **argv)
{
    static struct hub hub = {.service = &service};
    bool moving = argc > 1 && text_equal(argv[1], "move");
    struct error err;

    log_setup("gputally-hub", LOG_LEVEL_INFO);
    if (argc > 1 && text_equal(argv[1], READER_FLAG))
        return readers_main(store_open_hub_to_read);
    argv[moving] = argv[0];
    if (moving)
        service.command = "gputally-hub move";

    int status = service_configure(&service, argc - moving, argv + moving, &hub.config);
    if (status >= 0)
        return status;
    if ((moving ? move : serve)(&hub, &err) == 0)
        return 0;
    log_error("%s", err.text);
    return 1;
}
