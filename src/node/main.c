/* gputallyd: its arguments, its account, its folders and its sockets. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/api.h"
#include "api/spool.h"
#include "node/helper.h"
#include "node/serve.h"
#include "store/store.h"
#include "util/account.h"
#include "util/log.h"
#include "util/service.h"
#include "util/service_ids.h"
#include "util/text.h"

#define ACCOUNT "gputally"

static struct service service = {
    .program = "gputallyd",
    .command = "gputallyd",
    .section = "node",
    .fixed = "node.name node.state_dir node.socket node.listen slurm.node_name",
    .check = gate_check,
};

/* Returns the second spool to read, if a client has made one beside the socket. */
static const char *link_spool(const struct account *account, const char *spool, const char *beside)
{
    struct error err;
    struct stat st;

    if (lstat(beside, &st) == 0 && S_ISDIR(st.st_mode) && rmdir(beside) < 0) {
        if (st.st_uid == 0 && !(st.st_mode & (S_IWGRP | S_IWOTH)) &&
            account_give_folder(account, beside, &err) < 0)
            log_warning("%s", err.text);
        return beside;
    }
    unlink(beside);
    if (symlink(spool, beside) < 0)
        log_warning("cannot link %s to the spool: %s", beside, strerror(errno));
    return NULL;
}

/* The daemon must start while the name service hangs. So only /etc/passwd can give the account, and
 * its other groups are not looked for. With root as the usual account, the bare uid is taken. */
static int find_account(struct account *account, struct error *err)
{
    const char *usual = user_find_local(ACCOUNT, &(struct user){0}) ? ACCOUNT : "root";
    int result = account_find(account, "", usual, NODE_UID, err);

    account->home[0] = '\0';
    return result;
}

/* The account could replace any file in its folder, so root must use none there. */
static int check_outside(const char *path, const char *state_dir, struct error *err)
{
    char file[PATH_MAX], folder[PATH_MAX];
    const char *rest =
        realpath(path, file) && realpath(state_dir, folder) ? text_after(file, folder) : NULL;

    if (rest && (*rest == '/' || !folder[1]))
        return error_set(err,
                         "%s lies in the state directory, which is given to the daemon's account; "
                         "use a folder that holds nothing else",
                         file);
    return 0;
}

static int claim_folders(const struct account *account, const struct config *config,
                         const char *spool, struct error *err)
{
    const char *roots[] = {config->path, config->policy.notify_command, "/proc/self/exe"};
    const char *state_dir = config->node.state_dir;

    if (service_claim(&service, state_dir, err) < 0)
        return -1;
    for (size_t i = 0; helper_pid() && i < COUNT_OF(roots); i++)
        if (check_outside(roots[i], state_dir, err) < 0)
            return -1;
    if (account_give_folder(account, state_dir, err) < 0)
        return -1;
    if (mkdir(spool, 0700) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the folder %s", spool);
    return account_give_folder(account, spool, err);
}

static int serve(struct config *config, struct error *err)
{
    char ledger[PATH_MAX], spool[PATH_MAX], beside[PATH_MAX], bound[80];
    struct node_options node = {config, ledger, {spool, NULL}, {-1, -1}, NULL, -1, &service};
    const char *socket_path = config->node.socket;
    struct account account;

    snprintf(ledger, sizeof(ledger), "%s/" STORE_FILE, config->node.state_dir);
    snprintf(spool, sizeof(spool), "%s/" SPOOL_FOLDER, config->node.state_dir);
    snprintf(beside, sizeof(beside), "%s" SPOOL_SUFFIX, socket_path);
    if (find_account(&account, err) < 0 ||
        (account.uid != geteuid() && helper_start(config, service.path, err) < 0) ||
        claim_folders(&account, config, spool, err) < 0 ||
        (node.listeners[0] = server_bind_unix(socket_path, err)) < 0 ||
        server_bind_port(config->node.listen, CONFIG_DEFAULT_LISTEN, &node.listeners[1], bound,
                         sizeof(bound), err) < 0)
        return -1;
    node.tcp_address = node.listeners[1] >= 0 ? bound : NULL;
    node.spools[1] = link_spool(&account, spool, beside);
    /* Whatever needs root comes before this, or is the helper's to do. */
    if (account_become(&account, config->node.state_dir, err) < 0 ||
        (helper_pid() && *config->privacy.proxy_secret_file && helper_reload(config, err) < 0))
        return -1;
    if (helper_pid())
        service.check = helper_reload;
    log_info("version %s, with its ledger in %s, on %s%s%s", GPUTALLY_VERSION,
             config->node.state_dir, socket_path, node.tcp_address ? " and http://" : "",
             node.tcp_address ? node.tcp_address : "");

    int result = node_serve(&node, err);
    helper_set_config(config);
    helper_ask(&(struct privop){.kind = PRIVOP_REMOVE_SOCKET}, &(struct privop_reply){0});
    return result;
}

int main(int argc, char **argv)
{
    struct config config;
    struct error err;

    log_setup("gputallyd", LOG_LEVEL_INFO);
    if (argc > 1 && text_equal(argv[1], READER_FLAG))
        return readers_main(store_open_to_read);

    int status = service_configure(&service, argc, argv, &config);
    if (status >= 0)
        return status;
    if (serve(&config, &err) == 0)
        return 0;
    log_error("%s", err.text);
    return 1;
}
