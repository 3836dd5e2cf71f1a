/* Whether a node's answer is to be believed: a list of checks, of which the first to fail ends it.
 */
#include <strings.h>

#include "http/client.h"
#include "http/munge.h"
#include "hub/collector.h"
#include "util/field.h"
#include "util/service_ids.h"
#include "util/text.h"

/* To be freed. Anyone in the cluster can make a credential, so it matters whose it is. */
static char *open_credential(struct target *target, const char *body, struct error *err)
{
    struct collector *collector = target->collector;
    const struct collector_setup *setup = &collector->setup;
    size_t size;
    uid_t sender;

    if (collector->munge_problem.text[0]) {
        error_set(err, "on the hub, %s", collector->munge_problem.text);
        return NULL;
    }

    char *payload = credential_open(setup->config->munge.socket, body, &size, &sender, err);
    if (!payload && errno == EIO) {
        collector->munge_problem = *err;
        error_set(err, "on the hub, %s", err->text);
    } else if (!payload) {
        error_set(err, "its answer is not believed: %s", err->text);
    } else if (sender != NODE_UID && sender != setup->node_uids[0] &&
               sender != setup->node_uids[1]) {
        error_set(err,
                  "its answer is not believed: it is from uid %u, which is not [hub] node_user",
                  (unsigned)sender);
        free(payload);
        return NULL;
    } else {
        target->uid = sender;
    }
    return payload;
}

static bool is_called(const struct target *target, const char *name)
{
    size_t length = strcspn(name, ".");

    return strncasecmp(target->address, name, length) == 0 && target->address[length] &&
           strchr(".:", target->address[length]);
}

/* Rows are booked to the name in the credential. A name stays with the address that has it, so that
 * one node cannot speak for another, unless it is plainly the newcomer's host name. */
static int claim_name(struct target *target, const char *name, struct error *err)
{
    if (text_equal(target->name, name))
        return 0;
    target->name[0] = '\0';
    ARRAY_FOREACH(other, &target->collector->targets) {
        if (!text_equal(other->name, name))
            continue;
        if (is_called(other, name) || !is_called(target, name))
            return error_set(err, "it answers as %s, which is the node at %s", name,
                             other->address);
        if (other->stage == TARGET_ANSWERED)
            target_fail(other, "it answers with another node's name");
        other->name[0] = '\0';
    }
    TEXT_COPY(target->name, name);
    return 0;
}

static int check_answer(struct target *target, char *text, struct pull_answer *answer,
                        struct error *err)
{
    if (pull_answer_parse(text, answer, err) < 0)
        return -1;
    if (!text_equal(answer->nonce, target->nonce))
        error_set(err, "its answer is not believed: it was made for another request");
    else if (store_check_page(&answer->page, err) == 0 &&
             claim_name(target, answer->node, err) == 0)
        return 0;
    page_release(&answer->page);
    return -1;
}

static char *body_of(char *response, size_t size, struct error *err)
{
    /* Release 0.1.0 blames the ask's form or the hub's uid. */
    bool marked = strcasestr(response, "\r\nServer: " HTTP_PRODUCT "\r\n");
    struct error refusal;
    int status = http_parse_answer(response, size, &refusal);

    if (status == 200)
        return response;
    if (status < 0)
        error_set(err, size ? "its answer is cut short, or is not HTTP"
                            : "it closed the connection without an answer");
    else if (*refusal.text && !marked && (status == 400 || status == 403))
        error_set(err, PULL_RELEASES_DIFFER ": the node is older than the hub's " GPUTALLY_VERSION);
    else if (*refusal.text)
        error_set(err, "it refuses: %.400s", refusal.text);
    else
        error_set(err, "it answers with the HTTP status %d", status);
    return NULL;
}

void verify_answer(struct target *target, char *response, size_t size)
{
    struct pull_answer answer;
    struct error err;
    char *text = body_of(response, size, &err), *payload = NULL;

    if (text && target->collector->setup.config->hub.auth)
        text = payload = open_credential(target, text, &err);

    size_t bytes = text ? strlen(text) : 0;
    if (text && check_answer(target, text, &answer, &err) == 0)
        writer_add(target, &answer, bytes);
    else
        target_fail(target, err.text);
    free(payload);
}
