/* A node's way through one pull, and the news of it that goes to the parent. */
#include <event2/buffer.h>

#include "hub/collector.h"
#include "util/json.h"
#include "util/task.h"
#include "util/text.h"

/* If the parent has this much unread, it is stuck, and will find the nodes stale by their age. */
#define BACKLOG_LIMIT (32 << 20)

void target_queue(struct target *target)
{
    struct collector *collector = target->collector;

    target->stage = TARGET_DUE;
    TAILQ_INSERT_TAIL(&collector->due, target, link);
    event_active(collector->pump, EV_TIMEOUT, 1);
}

void target_release(struct target *target)
{
    struct collector *collector = target->collector;

    if (target->stage == TARGET_DUE)
        TAILQ_REMOVE(&collector->due, target, link);
    if (target->stage == TARGET_ANSWERED)
        TAILQ_REMOVE(&collector->answered, target, link);
    if (target->stage == TARGET_ASKED) {
        TAILQ_REMOVE(&collector->asked, target, link);
        collector->asked_count--;
        collector->large_count -= target->size > USUAL_PAGE;
        /* Once those that have answered meanwhile are dealt with. */
        if (!TAILQ_EMPTY(&collector->due))
            timer_set(collector->pump, 0);
    }
    target->stage = TARGET_RESTING;
    if (target->line)
        bufferevent_free(target->line);
    if (target->timer)
        event_free(target->timer);
    free(target->live);
    json_decref(target->delivery.page.tables);
    target->line = NULL;
    target->timer = NULL;
    target->live = NULL;
    target->delivery.page.tables = NULL;
}

static void tell_with(struct collector *collector, json_t *news, const char *line)
{
    struct evbuffer *output = bufferevent_get_output(collector->parent);
    char *text = json_take_text(news);
    const char *parts[] = {text, "\n", line, "\n"};
    size_t count = line ? 4 : 2, size = 0;

    for (size_t i = 0; text && i < count; i++)
        size += strlen(parts[i]);
    /* With the room made first, it is sent whole or not at all. */
    if (text && (!line || evbuffer_get_length(output) < BACKLOG_LIMIT) &&
        evbuffer_expand(output, size) == 0)
        for (size_t i = 0; i < count; i++)
            evbuffer_add(output, parts[i], strlen(parts[i]));
    free(text);
}

void collector_tell(struct collector *collector, json_t *news)
{
    tell_with(collector, news, NULL);
}

static json_int_t place_of(const struct target *target)
{
    return target - target->collector->targets.at;
}

static void end_pull(struct target *target)
{
    struct collector *collector = target->collector;

    target_release(target);
    if (!target->in_round)
        return;
    target->in_round = false;
    if (--collector->round_left > 0)
        return;
    collector_tell(collector, json_pack("{s:s, s:I}", "news", "round", "length_us",
                                        (json_int_t)(clock_boot() - collector->round_began)));
}

void target_fail(struct target *target, const char *problem)
{
    struct error valid;

    text_printable(valid.text, sizeof(valid.text), problem);
    collector_tell(target->collector, json_pack("{s:s, s:I, s:s}", "news", "failed", "at",
                                                place_of(target), "problem", valid.text));
    target->failing = true;
    target->uid = NO_UID;
    target->behind = false;
    end_pull(target);
}

void target_succeed(struct target *target, bool again)
{
    struct store *store = target->collector->store;
    bool stored = text_equal(target->standing.ledger, target->delivery.page.ledger);

    tell_with(target->collector,
              json_pack("{s:s, s:I, s:s, s:I}", "news", "live", "at", place_of(target), "name",
                        target->name, "ledger", (json_int_t)(stored ? target->standing.key : 0)),
              target->live);
    target->failing = false;
    again |= target->uid != NO_UID && store && target->orders_had < store_orders(store)->list.count;
    end_pull(target);
    if (again)
        target_queue(target);
}
