/* What people ask of policy, on a node and on a hub alike. docs/reference/api.md has the shapes.
 * Each call blocks. Those that return JSON give NULL on failure. */
#ifndef GPUTALLY_POLICY_ANSWERS_H
#define GPUTALLY_POLICY_ANSWERS_H

#include <jansson.h>
#include <stdio.h>

#include "core/status.h"
#include "store/store.h"
#include "util/config.h"

struct policy_books {
    const struct config *config;
    char state_dir[CONFIG_TEXT_SIZE + sizeof(CONFIG_HUB_BOOKS)]; /* where the journal is */
    bool is_node;
    struct store *store; /* for replay and the digest */
};

static inline struct policy_books policy_books_of(const struct config *config, bool is_node,
                                                  struct store *store)
{
    struct policy_books books = {config, "", is_node, store};

    snprintf(books.state_dir, sizeof(books.state_dir), "%s%s",
             is_node ? config->node.state_dir : config->hub.state_dir,
             is_node ? "" : "/" CONFIG_HUB_BOOKS);
    return books;
}

/* ---- log.c ---- */

#define POLICY_LOG_LIMIT 100000

struct log_filter {
    struct window window;
    const char *id, *user, *actions; /* NULL for any */
    struct whose only;               /* all that the viewer may see */
    int64_t limit;
};

json_t *policy_log(const struct policy_books *books, const struct log_filter *filter,
                   struct error *err);

/* Whether that open journal has a stop of this run of the job, or a signal that ended it. */
bool policy_has_stopped(struct store *journal, const struct job *job);

/* ---- snooze.c ---- */

#define SNOOZE_REASON_SIZE 256

struct snooze {
    const char *id, *scope; /* the id may be an alias, and the scope empty */
    usec_t length;
    const char *reason;
    int64_t uid; /* who asks */
    const char *name;
    bool admin, sees_all;
};

/* Returns an HTTP status, and with 200 the answer. */
int policy_snooze(const struct policy_books *books, const node_statuses *nodes,
                  const struct snooze *snooze, usec_t now, json_t **answer, struct error *err);

/* The longest snooze that this job's owner would be given now. */
struct subject;
usec_t policy_snooze_left(struct store *journal, const struct policy_settings *settings,
                          const struct subject *job, usec_t now);

/* ---- replay.c ---- */

/* With `assume_waiters`, as though another user had been waiting for every GPU throughout. */
json_t *policy_replay(const struct policy_books *books, struct window window, bool assume_waiters,
                      struct error *err);

/* ---- digest.c ---- */

/* Of the seven days before `until`. */
json_t *policy_digest(const struct policy_books *books, usec_t until, struct error *err);
/* Whether this host sends digests at all. */
bool policy_sends_digests(const struct config *config, bool is_node);
/* Once a week has ended, leaves its digests for the next round to send. Returns their number. */
int policy_post_digests(const struct policy_books *books, usec_t now, struct error *err);

#endif
