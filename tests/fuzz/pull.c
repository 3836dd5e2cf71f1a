/* What a hub and a node say to each other. A page that the hub would believe is stored, and then
 * read as a user's query would read it. */
#include "api/pull.h"
#include "api/queries.h"
#include "fuzz.h"
#include "store/hub.h"

static void store_and_read(const struct pull_answer *answer, char *query)
{
    static const struct viewer viewer = {.known = true, .name = "alice", .sees_all = true};
    static struct config config;
    struct delivery delivery = {"n1:9840", answer->node, "", answer->page, {0}, false, false};
    struct store *store = store_open_hub(STORE_IN_MEMORY, NULL);
    struct source source = {.store = store, .config = &config, .node = "hub", .viewer = &viewer};
    const char *path = strsep(&query, "?");
    json_t *reply = NULL;
    struct error err;

    CHECK(store);
    config_defaults(&config);
    if (store_take_pages(store, (struct delivery *[]){&delivery}, 1, clock_wall(), &err) == 0 &&
        queries_answer(&source, path, query ? query : "", &reply, &err) == 200)
        json_decref(reply);
    store_close(store);
}

void fuzz_pull(const char *input, size_t size)
{
    const char *text = fuzz_part("ask");
    struct pull_answer answer;
    struct pull_ask ask;
    struct error err;

    (void)input;
    (void)size;
    if (pull_ask_check_release(text, strlen(text), &err) == 0 &&
        pull_ask_parse(text, strlen(text), &ask, &err) == 0)
        CHECK(ask.size >= 0 && ask.size <= PULL_PAGE_LIMIT && ask.order_count <= PULL_ORDERS);
    if (pull_answer_parse(fuzz_part("answer"), &answer, &err) < 0)
        return;
    if (store_check_page(&answer.page, &err) == 0)
        store_and_read(&answer, fuzz_part("query"));
    json_decref(answer.page.tables);
}
