#include "cli/announce.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/spool.h"
#include "cli/client.h"
#include "util/text.h"

#define SPOOLING_TIME (150 * MSEC) /* kept back from the deadline */
/* An answer to a begin does not wait for the driver. */
#define BEGIN_TIMEOUT (1500 * MSEC)

static int find_spool(const struct cli *cli, char folder[PATH_MAX], struct error *err)
{
    struct stat st;

    snprintf(folder, PATH_MAX, "%s" SPOOL_SUFFIX, cli->socket);
    /* Where anyone can make files, such as in /tmp, the name could be a trap for root. */
    if (lstat(folder, &st) == 0) {
        struct stat parent;
        char above[PATH_MAX];

        snprintf(above, sizeof(above), "%.*s/", (int)(strrchr(folder, '/') - folder), folder);
        if (st.st_uid != 0 && st.st_uid != geteuid() &&
            (stat(above, &parent) < 0 ||
             (parent.st_uid != st.st_uid && (parent.st_mode & (S_IWGRP | S_IWOTH)))))
            return error_set(err, "%s belongs to another user", folder);
    } else if (text_equal(cli->socket, cli->config.node.socket)) {
        snprintf(folder, PATH_MAX, "%s/" SPOOL_FOLDER, cli->config.node.state_dir);
    }
    return 0;
}

enum announced announce_tell(const struct cli *cli, const struct job_event *event, usec_t deadline,
                             json_t **answer, struct error *err)
{
    bool begins = event->kind == EVENT_BEGIN;
    usec_t timeout =
        min64(deadline - SPOOLING_TIME - clock_boot(), begins ? BEGIN_TIMEOUT : FOREVER);
    json_t *body = event_to_json(event);

    *answer = NULL;
    if (!body) {
        error_memory(err);
        return ANNOUNCE_FAILED;
    }

    int status = client_request(cli->socket, begins ? "/api/v1/begin" : "/api/v1/end", body,
                                max64(timeout, 20 * MSEC), answer, err);
    json_decref(body);
    if (status == 200)
        return ANNOUNCE_TOLD;
    return status > 0 && status < 500 ? ANNOUNCE_FAILED : ANNOUNCE_SPOOLED;
}

enum announced announce_spool(const struct cli *cli, const struct job_event *event,
                              struct error *err)
{
    char folder[PATH_MAX];
    struct error why;

    if (find_spool(cli, folder, &why) == 0 && spool_write(folder, event, &why) == 0)
        return ANNOUNCE_SPOOLED;
    error_set(err, "%s; and %s", err->text, why.text);
    return ANNOUNCE_FAILED;
}

enum announced announce(const struct cli *cli, const struct job_event *event, usec_t deadline,
                        json_t **answer, struct error *err)
{
    enum announced result = announce_tell(cli, event, deadline, answer, err);

    return result == ANNOUNCE_SPOOLED ? announce_spool(cli, event, err) : result;
}
