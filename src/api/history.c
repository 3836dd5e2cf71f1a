/* GPU time that was used and wasted, step by step. */
#include "api/queries.h"
#include "util/json.h"

#define MOST_STEPS 400

struct history {
    struct window window;
    usec_t step, first; /* the window may cut the first step and the last */
    struct {
        struct usage held, outside;
    } at[MOST_STEPS];
};

static int add_total(const struct job_total *total, void *arg)
{
    struct history *history = arg;
    int64_t i = (total->start - history->first) / history->step;

    usage_add(total->outsider ? &history->at[i].outside : &history->at[i].held, &total->usage, 1);
    return 0;
}

static json_t *row_json(usec_t start, const struct usage *held, const struct usage *outside)
{
    struct object row = object_new();

    object_set(&row, "start", json_time(start));
    object_set(&row, "allocated_seconds", json_seconds(held->allocated, true));
    object_set(&row, "busy_seconds", json_seconds(held->busy, usage_is_known(held)));
    object_set(&row, "idle_seconds", json_seconds(usage_idle(held), usage_is_known(held)));
    object_set(&row, "unknown_seconds", json_seconds(usage_runnable(held) - held->covered, true));
    object_set(&row, "suspended_seconds", json_seconds(held->suspended, true));
    object_set(&row, "outsider_busy_seconds", json_seconds(outside->busy, usage_is_known(outside)));
    object_set(&row, "outsider_idle_seconds",
               json_seconds(usage_idle(outside), usage_is_known(outside)));
    return object_done(&row);
}

static json_t *history_json(const struct history *history)
{
    struct object object = object_new();
    json_t *rows = json_array();
    int i = 0;

    for (usec_t at = history->first; at < history->window.until; at += history->step, i++)
        array_add(&rows, row_json(at, &history->at[i].held, &history->at[i].outside));
    object_set(&object, "since", json_time(history->window.since));
    object_set(&object, "until", json_time(history->window.until));
    object_set(&object, "step_seconds", json_integer(history->step / SECOND));
    object_set(&object, "rows", rows);
    return object_done(&object);
}

/* Takes the shortest step of which there are not too many. */
static int choose_step(struct history *history, usec_t least)
{
    static const usec_t steps[] = {MINUTE, HOUR, DAY};

    for (const usec_t *step = steps; step < steps + COUNT_OF(steps); step++) {
        history->step = *step;
        history->first = clock_floor(history->window.since, *step);
        if (*step >= least && history->window.until - history->first <= MOST_STEPS * *step)
            return 0;
    }
    return -1;
}

int query_history(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                  struct error *err)
{
    const char *user = parameters_text(parameters, "user");
    struct audience audience = {0};
    struct history history = {0};
    struct window *window = &history.window;

    if (parameters_window(parameters, window, err) < 0)
        return 400;
    window->until = min64(window->until, clock_floor(clock_wall(), MINUTE) + MINUTE);
    window->since = parameters_text(parameters, "since") ? min64(window->since, window->until)
                                                         : max64(window->until - DAY, 0);

    /* The whole site's sums name nobody. */
    int status = user ? query_audience(source, user, &audience, err) : 200;
    if (status != 200)
        return status;

    usec_t least = store_fit_window(source->store, window, err);
    if (least < 0)
        return 500;
    if (choose_step(&history, least) < 0) {
        error_set(err, "the window is longer than the limit of %d days", MOST_STEPS - 1);
        return 400;
    }
    if (store_each_step_total(source->store, history.window, history.step, audience.only, add_total,
                              &history, err) < 0)
        return 500;
    error_memory(err);
    return (*answer = history_json(&history)) ? 200 : 500;
}
