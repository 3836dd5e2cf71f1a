#include "cli/lease_client.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/client.h"
#include "gpu/vendor.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define HOOK_TIME    (2500 * MSEC) /* for a scheduler's job, which can go back to its queue */
#define ANSWER_TIME  (20 * SECOND) /* the daemon gives a slow driver 15 s */
#define WAITING_TIME (30 * SECOND) /* the daemon says something more often than this */
#define NAMES_SIZE   1024
#define RETRY_PAUSE  (100 * MSEC)
/* For a daemon that is being restarted: if it was never reached, and once it has been. */
#define FIRST_CONTACT (5 * SECOND)
#define LOST_CONTACT  (5 * MINUTE)

static void show_place(const struct order *order, const json_t *answer)
{
    log_info("waiting for %lld GPU%s, number %lld in the queue: %s", (long long)order->gpus,
             order->gpus > 1 ? "s" : "", (long long)order->place, field_text(answer, "obstacle"));
}

static int ask(const struct cli *cli, const struct order *order, usec_t timeout, json_t **answer,
               struct error *err)
{
    json_t *body = order_to_json(order);
    int status = client_request(cli->socket, "/api/v1/lease", body, timeout, answer, err);
    int saved = errno;

    json_decref(body);
    errno = saved;
    return status;
}

enum lease_outcome lease_obtain(const struct cli *cli, struct order *order, usec_t patience,
                                json_t **grant, struct error *err)
{
    usec_t deadline = clock_boot() + patience, give_up = clock_boot() + FIRST_CONTACT;
    usec_t answer_time = order->kind == ORDER_JOB ? HOOK_TIME : ANSWER_TIME;

    for (;;) {
        usec_t left = deadline - clock_boot();

        /* The last request does not wait, so the daemon either grants it or forgets it. */
        order->wait = left > 0;

        int status =
            ask(cli, order, order->wait ? min64(left, WAITING_TIME) : answer_time, grant, err);
        bool never_there = status < 0 && errno == ENOENT && order->place == 0;
        int64_t place = field_integer(*grant, "place");
        if (status == 200 && place == 0)
            return LEASE_GRANTED;
        if (status == 200) {
            bool moved = place != order->place;

            order->place = place;
            if (moved)
                show_place(order, *grant);
            json_decref(*grant);
            give_up = clock_boot() + LOST_CONTACT;
        } else if (status > 0 && status < 500) {
            return status == 423 ? LEASE_NOT_NOW : status == 409 ? LEASE_INSIDE_JOB : LEASE_REFUSED;
        } else if (!order->wait || never_there || clock_boot() > give_up) {
            return status < 0 ? LEASE_UNREACHABLE : LEASE_NOT_NOW;
        } else if (clock_boot() < deadline) {
            usleep(RETRY_PAUSE);
        }
    }
}

static void set_variable(const char *name, const char *value, void *variables)
{
    object_set(variables, name, json_string(value));
}

json_t *lease_no_gpu_variables(void)
{
    static const struct gpu_choice none;
    struct object variables = object_new();

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        gpu_vendors[vendor]->steer(&none, set_variable, &variables);
    return object_done(&variables);
}

static void note_name(const char *name, const char *value, void *names)
{
    (void)value;
    text_append(names, NAMES_SIZE, " %s", name);
}

json_t *lease_variables(const json_t *grant)
{
    const struct gpu_choice any = {1, {{"", 0, 0}}, false, false};
    json_t *variables = json_object_get(grant, "environment"), *value;
    char names[NAMES_SIZE] = "GPUTALLY_GPU_UUIDS GPUTALLY_LEASE";
    const char *name;
    void *next;

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        gpu_vendors[vendor]->steer(&any, note_name, names);
    json_object_foreach_safe(variables, next, name,
                             value) if (name[strcspn(name, ", \t")] || !text_in_list(names, name))
        json_object_del(variables, name);
    return variables;
}

void lease_print_exports(json_t *variables)
{
    const char *name;
    json_t *value;

    json_object_foreach(variables, name, value)
        if (json_is_null(value))
            printf("unset %s; ", name);
    fputs("export", stdout);
    json_object_foreach(variables, name, value) {
        if (json_is_null(value))
            continue;
        printf(" %s='", name);
        for (const char *c = json_string_value(value); c && *c; c++)
            printf(*c == '\'' ? "'\\%c'" : "%c", *c);
        putchar('\'');
    }
    putchar('\n');
}
