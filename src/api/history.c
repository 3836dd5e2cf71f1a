/* GPU time that was used and wasted, step by step. */
#include "api/queries.h"
#include "core/rollup.h"
#include "util/calendar.h"
#include "util/json.h"

#define MOST_STEPS 400

struct history {
    struct window window;
    usec_t step;
    usec_t starts[MOST_STEPS]; /* the window may cut the first step and the last */
    int count;
};

static json_t *row_json(usec_t start, const struct rollup_row *sum)
{
    const struct usage *held = &sum->held, *outside = &sum->outside;
    struct object row = object_new();
    struct usage both = *held;

    usage_add(&both, outside, 1);
    object_set(&row, "start", json_time(start));
    object_set(&row, "allocated_seconds", json_seconds(held->allocated, true));
    object_set(&row, "busy_seconds", json_seconds(held->busy, usage_is_known(held)));
    object_set(&row, "idle_seconds", json_seconds(usage_idle(held), usage_is_known(held)));
    object_set(&row, "billed_idle_seconds", json_seconds(both.billed_idle, usage_is_known(&both)));
    object_set(&row, "unknown_seconds", json_seconds(usage_runnable(held) - held->covered, true));
    object_set(&row, "suspended_seconds", json_seconds(held->suspended, true));
    object_set(&row, "outsider_busy_seconds", json_seconds(outside->busy, usage_is_known(outside)));
    object_set(&row, "outsider_idle_seconds",
               json_seconds(usage_idle(outside), usage_is_known(outside)));
    return object_done(&row);
}

static json_t *history_json(const struct history *history, const struct rollup *rollup)
{
    static const struct rollup_row nothing;
    const struct rollup_row *sums[MOST_STEPS] = {0};
    struct object object = object_new();
    json_t *rows = json_array();

    ARRAY_FOREACH(row, &rollup->rows)
        sums[row->bin] = row;
    for (int i = 0; i < history->count; i++)
        array_add(&rows, row_json(history->starts[i], sums[i] ? sums[i] : &nothing));
    object_set(&object, "since", json_time(history->window.since));
    object_set(&object, "until", json_time(history->window.until));
    object_set(&object, "step_seconds", json_integer(history->step / SECOND));
    object_set(&object, "rows", rows);
    return object_done(&object);
}

/* Takes the shortest step of which there are not too many. Days are local ones. */
static int choose_step(struct history *history, usec_t least)
{
    static const usec_t steps[] = {MINUTE, HOUR, DAY};
    const struct window *window = &history->window;

    for (const usec_t *step = steps; step < steps + COUNT_OF(steps); step++) {
        usec_t at = *step == DAY ? calendar_floor(window->since, CALENDAR_DAY)
                                 : clock_floor(window->since, *step);

        history->step = *step;
        for (history->count = 0; at < window->until && history->count < MOST_STEPS;) {
            history->starts[history->count++] = at;
            at = *step == DAY ? calendar_next(at, CALENDAR_DAY) : at + *step;
        }
        if (*step >= least && at >= window->until)
            return 0;
    }
    return -1;
}

static json_t *answer_for(const struct source *source, const struct history *history,
                          struct whose only, struct error *err)
{
    struct rollup rollup = {.user = only.name, .user_number = only.number};
    bool short_of_memory = array_put(&rollup.edges, history->window.since) < 0;
    json_t *answer = NULL;

    for (int i = 1; i < history->count; i++)
        short_of_memory |= array_put(&rollup.edges, history->starts[i]) < 0;
    if (short_of_memory || array_put(&rollup.edges, history->window.until) < 0)
        error_memory(err);
    else if (store_rollup(source->store, &rollup, err) == 0)
        answer = json_or_error(history_json(history, &rollup), err);
    rollup_release(&rollup);
    return answer;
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
    return (*answer = answer_for(source, &history, audience.only, err)) ? 200 : 500;
}
