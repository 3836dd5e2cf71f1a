/* gputallyd: its arguments, its folders and its sockets. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/readers.h"
#include "api/spool.h"
#include "http/gate.h"
#include "node/serve.h"
#include "store/store.h"
#include "util/file.h"
#include "util/log.h"
#include "util/service.h"
#include "util/text.h"

static struct service service = {
    .program = "gputallyd",
    .command = "gputallyd",
    .section = "node",
    .fixed = "node.name node.state_dir node.socket node.listen slurm.node_name",
    .check = gate_check,
};

/* Returns the second spool to read, if a client has made one beside the socket. */
static const char *link_spool(const char *spool, const char *beside)
{
    struct stat st;

    if (lstat(beside, &st) == 0 && S_ISDIR(st.st_mode) && rmdir(beside) < 0)
        return beside;
    unlink(beside);
    if (symlink(spool, beside) < 0)
        log_warning("cannot link %s to the spool: %s", beside, strerror(errno));
    return NULL;
}

static int serve(const struct config *config, struct error *err)
{
    char ledger[PATH_MAX], spool[PATH_MAX], beside[PATH_MAX], bound[80];
    struct node_options node = {config, ledger, {spool, NULL}, {-1, -1}, NULL, -1, &service};
    const char *socket_path = config->node.socket;

    snprintf(ledger, sizeof(ledger), "%s/" STORE_FILE, config->node.state_dir);
    snprintf(spool, sizeof(spool), "%s/" SPOOL_FOLDER, config->node.state_dir);
    snprintf(beside, sizeof(beside), "%s" SPOOL_SUFFIX, socket_path);
    if (service_claim(&service, config->node.state_dir, err) < 0 ||
        file_make_dirs(spool, 0700, err) < 0 ||
        server_bind_port(config->node.listen, CONFIG_DEFAULT_LISTEN, &node.listeners[1], bound,
                         sizeof(bound), err) < 0 ||
        (node.listeners[0] = server_bind_unix(socket_path, err)) < 0)
        return -1;
    node.tcp_address = node.listeners[1] >= 0 ? bound : NULL;
    node.spools[1] = link_spool(spool, beside);
    log_info("version %s, with its ledger in %s, on %s%s%s", GPUTALLY_VERSION,
             config->node.state_dir, socket_path, node.tcp_address ? " and http://" : "",
             node.tcp_address ? node.tcp_address : "");

    int result = node_serve(&node, err);
    unlink(socket_path);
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
