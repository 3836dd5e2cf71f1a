/* What clients send to a daemon. */
#include "api/event.h"
#include "api/order.h"
#include "api/parameters.h"
#include "fuzz.h"
#include "http/voucher.h"
#include "util/json.h"

/* Whatever is accepted must come through the spool, or a second request, unchanged. */
static void check_event(const json_t *body)
{
    static struct job_event event;
    struct error err;

    if (event_from_json(body, &event, &err) < 0)
        return;

    json_t *first = event_to_json(&event);
    CHECK(event_from_json(first, &event, &err) == 0);

    json_t *second = event_to_json(&event);
    CHECK(json_equal(first, second));
    json_decref(first);
    json_decref(second);
}

static void check_order(const json_t *body)
{
    static struct order order;
    struct error err;

    if (order_from_json(body, &order, &err) < 0)
        return;

    json_t *again = order_to_json(&order);
    CHECK(order_from_json(again, &order, &err) == 0 && order.gpus > 0);
    json_decref(again);
}

static void check_query(const char *query)
{
    struct evkeyvalq parameters;
    struct window window;
    struct error err;
    int64_t limit = 1;
    bool running;

    if (parameters_parse(&parameters, query, "since until limit running user", &err) == 0) {
        parameters_integer(&parameters, "limit", 1, 500, &limit, &err);
        CHECK(limit >= 1 && limit <= 500);
        parameters_flag(&parameters, "running", &running, &err);
        parameters_window(&parameters, &window, &err);
    }
    parameters_free(&parameters);
}

static void check_voucher(const char *payload, const char *body)
{
    static const struct voucher_server server = {"10.0.0.1:9850", "head", "gpus.example, b"};
    struct voucher request = {true, "/api/v1/policy/snooze", body, strlen(body)};
    char *made = voucher_format(&request, "alias:80", server.address);
    struct error err;

    CHECK(voucher_check(made, strlen(made), &request, &server, &err) == 0);
    /* Only the servers' names may differ. */
    if (voucher_check(payload, strlen(payload), &request, &server, &err) == 0)
        CHECK(strcmp(strchr(payload, '\n'), strchr(made, '\n')) == 0);
    free(made);
}

void fuzz_requests(const char *input, size_t size)
{
    const json_t *body = fuzz_json("body");

    (void)input;
    (void)size;
    if (body) {
        check_event(body);
        check_order(body);
    }
    check_voucher(fuzz_part("voucher"), fuzz_part("body"));
    check_query(fuzz_part("query"));
}
