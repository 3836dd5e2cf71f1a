#include "api/pull.h"

#include <stdio.h>

#include "util/field.h"
#include "util/json.h"
#include "util/text.h"

/* It rises with every change to an ask, an answer or a copied table. */
#define PROTOCOL "2"

/* So that no credential which was made for something else passes for one of these. */
#define ANY_ASK_PURPOSE "gputally pull "
#define ASK_PURPOSE     ANY_ASK_PURPOSE PROTOCOL
#define ANSWER_PURPOSE  "gputally books " PROTOCOL

char *pull_ask_format(const struct pull_ask *ask)
{
    json_t *orders = json_array(), *endings = json_array();

    for (size_t i = 0; i < ask->order_count; i++)
        array_add(&orders, json_pack("[s,s,I]", ask->orders[i].pseudonym, ask->orders[i].digest,
                                     (json_int_t)ask->orders[i].before));
    for (size_t i = 0; i < PAGE_ENDINGS && ask->endings[i].job; i++)
        array_add(&endings, json_pack("[I,I]", (json_int_t)ask->endings[i].job,
                                      (json_int_t)ask->endings[i].wall));
    return json_take_text(json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:I, s:o}", "purpose",
                                    ASK_PURPOSE, "nonce", ask->nonce, "ledger", ask->ledger,
                                    "bookmark", ask->bookmark, "size", (json_int_t)ask->size,
                                    "interval_us", (json_int_t)ask->interval, "forget", orders,
                                    "ledger_key", (json_int_t)ask->ledger_key, "ended", endings));
}

static bool take_text(char *out, size_t size, const json_t *object, const char *name)
{
    const char *text = field_text_or_null(object, name);

    return text && text_is_printable(text) && text_copy(out, size, text);
}

static bool take_integer(int64_t *out, const json_t *object, const char *name)
{
    *out = field_integer(object, name);
    return json_is_integer(json_object_get(object, name));
}

#define TAKE_TEXT(array, object, name) take_text(array, sizeof(array), object, name)

static bool take_orders(struct pull_ask *ask, json_t *orders)
{
    ask->order_count = json_array_size(orders);
    for (size_t i = 0; i < ask->order_count; i++) {
        const char *pseudonym, *digest;
        json_int_t before;

        if (i >= PULL_ORDERS ||
            json_unpack(json_array_get(orders, i), "[s,s,I]", &pseudonym, &digest, &before) < 0 ||
            before > 0 || !forgetting_set(&ask->orders[i], pseudonym, digest, before))
            return false;
    }
    return true;
}

int pull_ask_check_release(const char *text, size_t size, struct error *err)
{
    json_t *json = json_parse(text, size, NULL);
    const char *theirs = text_after(field_text(json, "purpose"), ANY_ASK_PURPOSE);
    int order = theirs ? strverscmp(theirs, PROTOCOL) : 0;

    json_decref(json);
    return order ? error_set(err, order < 0 ? PULL_HUB_IS("older") : PULL_HUB_IS("newer")) : 0;
}

int pull_ask_parse(const char *text, size_t size, struct pull_ask *ask, struct error *err)
{
    json_t *json = json_parse(text, size, NULL);
    bool good = text_equal(field_text_or_null(json, "purpose"), ASK_PURPOSE) &&
                TAKE_TEXT(ask->nonce, json, "nonce") && TAKE_TEXT(ask->ledger, json, "ledger") &&
                TAKE_TEXT(ask->bookmark, json, "bookmark") &&
                take_integer(&ask->size, json, "size") &&
                take_integer(&ask->interval, json, "interval_us") &&
                take_orders(ask, json_object_get(json, "forget"));

    take_integer(&ask->ledger_key, json, "ledger_key");
    ask->ledger_key = min64(max64(ask->ledger_key, 0), INT32_MAX);
    for (size_t i = 0; i < PAGE_ENDINGS; i++) {
        const json_t *ending = json_array_get(json_object_get(json, "ended"), i);

        ask->endings[i] = (struct ending){json_integer_value(json_array_get(ending, 0)),
                                          json_integer_value(json_array_get(ending, 1)) % FOREVER};
    }
    json_decref(json);
    if (!good)
        return error_set(err, "this request is not from a gputally-hub");
    ask->size = min64(max64(ask->size, 0), PULL_PAGE_LIMIT);
    ask->interval = min64(max64(ask->interval, 0), HOUR);
    return 0;
}

void pull_rekey(json_t *status, const struct pull_ask *ask)
{
    json_t *gpu, *tenant;
    size_t i, t;

    json_array_foreach(json_object_get(status, "gpus"), i, gpu)
        json_array_foreach(json_object_get(gpu, "tenants"), t, tenant) {
            json_t *key = json_object_get(tenant, "key");

            json_integer_set(key, ask->ledger_key * LEDGER_KEYS + json_integer_value(key));
        }
}

char *pull_answer_format(const struct pull_answer *answer)
{
    const struct page *page = &answer->page;
    char *tables = json_dumps(page->tables, JSON_COMPACT), *text = NULL;
    char *head = json_take_text(
        json_pack("{s:s, s:s, s:s, s:b, s:s, s:s, s:b, s:s, s:O, s:I, s:I, s:I, s:I, s:I, s:I}",
                  "purpose", ANSWER_PURPOSE, "nonce", answer->nonce, "node", answer->node,
                  "leaving", answer->leaving, "ledger", page->ledger, "bookmark", page->bookmark,
                  "more", page->more, "gpu", page->gpu, "starts", page->starts, "change",
                  (json_int_t)page->change, "now_us", (json_int_t)page->now, "born_us",
                  (json_int_t)page->born, "booked_us", (json_int_t)page->booked, "minutes_since_us",
                  (json_int_t)page->minutes_since, "started_us", (json_int_t)answer->started));

    if (!head || !tables || asprintf(&text, "%s\n%s\n%s\n", head, answer->live, tables) < 0)
        text = NULL;
    free(head);
    free(tables);
    return text;
}

static bool take_head(struct pull_answer *answer, const char *line)
{
    struct page *page = &answer->page;
    json_t *head = json_parse(line, strlen(line), NULL);
    bool good =
        text_equal(field_text_or_null(head, "purpose"), ANSWER_PURPOSE) &&
        TAKE_TEXT(answer->nonce, head, "nonce") && TAKE_TEXT(answer->node, head, "node") &&
        TAKE_TEXT(page->ledger, head, "ledger") && TAKE_TEXT(page->bookmark, head, "bookmark") &&
        TAKE_TEXT(page->gpu, head, "gpu") && take_integer(&page->change, head, "change") &&
        take_integer(&page->now, head, "now_us") && take_integer(&page->born, head, "born_us") &&
        take_integer(&page->booked, head, "booked_us") &&
        take_integer(&page->minutes_since, head, "minutes_since_us");

    answer->started = field_integer(head, "started_us");
    answer->leaving = field_is(head, "leaving");
    page->more = field_is(head, "more");
    page->starts = json_incref(json_object_get(head, "starts"));
    json_decref(head);
    return good && answer->node[0] && page->ledger[0];
}

int pull_answer_parse(char *text, struct pull_answer *answer, struct error *err)
{
    char *rest = text, *head = strsep(&rest, "\n"), *live = strsep(&rest, "\n");

    *answer = (struct pull_answer){.live = live};
    if (!rest || !take_head(answer, head))
        error_set(err, "the answer is not from a gputallyd");
    else if (strlen(live) > PULL_LIVE_LIMIT)
        error_set(err, "its status is longer than the limit of %d KiB", PULL_LIVE_LIMIT >> 10);
    else if (!(answer->page.tables = json_parse(rest, strlen(rest), NULL)) ||
             !json_is_object(answer->page.tables))
        error_set(err, "its rows are cut short, or are not JSON");
    else
        return 0;
    page_release(&answer->page);
    return -1;
}
