/* What a hub asks a node, and what the node answers. docs/admins/security.md says why it is
 * believed.
 *
 * The ask has a fresh nonce, which the answer repeats. Once a node has answered, only its uid can
 * open the next ask, and an order to forget a user is sent only in such an ask.
 *
 * The ask is JSON. The answer is three lines of JSON: a head, the node's present state, and the
 * page's tables. Under MUNGE each is the payload of a credential. */
#ifndef GPUTALLY_API_PULL_H
#define GPUTALLY_API_PULL_H

#include "store/orders.h"
#include "store/page.h"

#define PULL_PATH       "/api/v1/pull"
#define PULL_NONCE_SIZE 33
#define PULL_LIVE_LIMIT (256 << 10) /* bytes of present state */
#define PULL_PAGE_LIMIT (200 << 10) /* the most that may be asked for; a page can be twice that */
#define PULL_ORDERS     64

/* How the problem begins where a hub and a node cannot work together. */
#define PULL_RELEASES_DIFFER "the hub and the node are of different releases"
#define PULL_HUB_IS(age)                                                                           \
    PULL_RELEASES_DIFFER ": the hub is " age " than the node's " GPUTALLY_VERSION

struct pull_ask {
    char nonce[PULL_NONCE_SIZE];
    char ledger[LEDGER_ID_SIZE], bookmark[BOOKMARK_SIZE]; /* what the hub has stored */
    int64_t size;                                         /* of the page; 0 for none */
    usec_t interval;                                      /* until it asks again */
    int64_t ledger_key; /* of that ledger in the hub's store, or 0 */
    struct ending endings[PAGE_ENDINGS];
    struct forgetting orders[PULL_ORDERS]; /* whose times count from the ask, so none is above 0 */
    size_t order_count;
};

struct pull_answer {
    char nonce[PULL_NONCE_SIZE], node[NODE_NAME_SIZE];
    bool leaving;     /* it is stopping, and waits to hear that the page is stored */
    usec_t started;   /* another value is another start, which may have lost orders to forget */
    const char *live; /* a line of JSON: {status, leases, totals, private} */
    struct page page;
};

/* Gives the jobs in a status the keys that they have on the hub, which spares it rewriting them. */
void pull_rekey(json_t *status, const struct pull_ask *ask);

/* These give text to be freed, or NULL if memory is short. */
char *pull_ask_format(const struct pull_ask *ask);
char *pull_answer_format(const struct pull_answer *answer);

/* Fails only for what a hub of another release asks. */
int pull_ask_check_release(const char *text, size_t size, struct error *err);
int pull_ask_parse(const char *text, size_t size, struct pull_ask *ask, struct error *err);
/* Cuts `text` up, and answer->live points into it. The caller releases answer->page. */
int pull_answer_parse(char *text, struct pull_answer *answer, struct error *err);

#endif
