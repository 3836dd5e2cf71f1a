#include "store/minutes.h"

#include "util/calendar.h"

/* A request takes time to come, so a minute is still the present one this long after its end. */
#define GRACE (10 * SECOND)

usec_t minutes_since(struct store *store)
{
    return db_integer(store, db_prepare(store, "SELECT minutes_since_us FROM ledger"), 0);
}

usec_t minutes_next_kept(struct store *store, usec_t at, usec_t since)
{
    if (at >= since)
        return at;

    usec_t hour = db_integer(
        store,
        DB_QUERY(store, "SELECT min(start_us) FROM kept_hours WHERE start_us > ?", at - HOUR),
        since);
    return min64(max64(at, hour), since);
}

void minutes_keep_day_starts(struct store *store, usec_t from, usec_t to)
{
    for (usec_t start = from; !store->failed && (start = calendar_next(start, CALENDAR_DAY)) < to;)
        if (start % HOUR != 0)
            db_run(store, DB_QUERY(store,
                                   "INSERT INTO kept_hours VALUES (?) "
                                   "ON CONFLICT (start_us) DO NOTHING",
                                   clock_floor(start, HOUR)));
}

static int64_t time_in_hour(struct store *store, const char *sql, usec_t hour)
{
    return db_integer(store, DB_QUERY(store, sql, hour, hour + HOUR), 0);
}

/* A hub lacks the minutes that a node had dropped before they were pulled. */
static bool has_all_minutes(struct store *store, usec_t hour)
{
#define TIME_IN(table)                                                                             \
    "SELECT sum(elapsed_us + held_us) FROM " table " WHERE start_us >= ? AND start_us < ?"
    return time_in_hour(store, TIME_IN("device_minutes"), hour) ==
           time_in_hour(store, TIME_IN("device_hours"), hour);
#undef TIME_IN
}

/* One rule for both edges, so that windows which meet neither overlap nor leave a hole. All minutes
 * from `whole_since` on are there. */
static usec_t fit_edge(struct store *store, usec_t at, usec_t since, usec_t whole_since)
{
    usec_t minute = clock_floor(at, MINUTE), hour = clock_floor(at, HOUR);

    if (minute == hour || at >= whole_since)
        return minute;
    return minutes_next_kept(store, at, since) == at && has_all_minutes(store, hour) ? minute
                                                                                     : hour;
}

usec_t store_fit_window(struct store *store, struct window *window, struct error *err)
{
    usec_t now = clock_wall();

    db_begin_reading(store);

    usec_t since = minutes_since(store);
    usec_t whole_since = max64(
        since, db_integer(store, db_prepare(store, "SELECT minutes_whole_us FROM ledger"), 0));
    if (window->until > clock_floor(now - GRACE, MINUTE) &&
        window->until < clock_floor(now, MINUTE) + MINUTE)
        window->until += MINUTE - 1;
    window->since = fit_edge(store, window->since, since, whole_since);
    if (window->until != FOREVER)
        window->until = fit_edge(store, window->until, since, whole_since);
    if (db_finish(store, err) < 0)
        return -1;
    return window->since < whole_since ? HOUR : MINUTE;
}
