#include "engine/engine.h"

#include "core/dating.h"
#include "util/text.h"
#include "util/units.h"

#define POSTING_PERIOD  MINUTE
#define FIRST_LOOK_WAIT (800 * MSEC)
#define DEVICES_WAIT    (30 * SECOND)
#define CLOCK_STEP      (50 * MSEC) /* a smaller difference is noise from reading two clocks */
#define TIMER_SLACK     (5 * MSEC)  /* by which the caller may wake early */

struct reviews {
    bool any;
    bool opening; /* the books have been opened, and what a reboot ended is yet to be closed */
    usec_t next_posting;
};

struct engine *engine_create(const struct config *config, const struct host *host, bool stand_in)
{
    struct engine *engine = calloc(1, sizeof(*engine));

    if (!engine)
        return NULL;
    engine->config = config;
    engine->host = *host;
    engine->stand_in = stand_in;
    engine->due.cpu = FOREVER;
    if ((engine->devices = calloc(1, devices_size)) &&
        (engine->sampling = calloc(1, sampling_size)) &&
        (engine->leases = calloc(1, leases_size)) &&
        (engine->reviews = calloc(1, sizeof(struct reviews))))
        return engine;
    engine_destroy(engine);
    return NULL;
}

static void unload(struct engine *engine)
{
    if (!engine->ledger)
        return;
    ARRAY_FOREACH(job, &engine->ledger->jobs)
        jobs_unfollow(engine, *job);
    ARRAY_FOREACH(gpu, &engine->gpus)
        attribution_release(gpu);
    devices_unload(engine);
    ledger_destroy(engine->ledger);
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    unload(engine);
    array_free(&engine->effects.log);
    array_free(&engine->effects.notices);
    array_free(&engine->effects.answers);
    leases_destroy(engine->leases);
    free(engine->devices);
    free(engine->sampling);
    free(engine->reviews);
    free(engine);
}

/* Book time follows the boot clock. Across a reboot it goes on by as much as the wall clock has,
 * and at least by the time since the boot. */
static void set_clock(struct engine *engine, const char *boot_id, const usec_t clocks[HOST_CLOCKS])
{
    struct store_clock *clock = &engine->clock;
    usec_t boot = clocks[HOST_BOOT], wall = clocks[HOST_WALL];
    struct stretch *last = stretch_present(engine->ledger);
    bool fresh = clock->book == 0;

    if (last) {
        TEXT_COPY(last->boot_id, clock->boot_id);
        last->base = clock->base;
    }
    engine->last_stored = clock->book;
    engine->rebooted =
        !fresh && (!text_equal(clock->boot_id, boot_id) || boot + clock->base < clock->book);
    if (fresh || engine->rebooted)
        clock->base = (fresh ? wall : clock->book + max64(wall - clock->wall, boot)) - boot;
    TEXT_COPY(clock->boot_id, boot_id);

    usec_t now = book_time(engine, boot);
    if (engine->stand_in)
        engine->ledger->skew = wall - now;
    else if (fresh)
        dating_begin(engine->ledger, now, wall - now);
    else if (engine->rebooted)
        dating_reboot(engine->ledger, clock->book, book_time(engine, 0), now, wall - now);
    else
        dating_restart(engine->ledger, clock->book, now, wall - now);
    if (!engine->rebooted)
        return;
    ARRAY_FOREACH(device, &engine->ledger->devices) {
        memset(&(*device)->cursor.ring, 0, sizeof(struct ring));
        (*device)->cursor.energy_at = 0;
        (*device)->cursor_dirty = true;
    }
}

void engine_set_time(struct engine *engine, const usec_t clocks[HOST_CLOCKS])
{
    engine->now = book_time(engine, clocks[HOST_BOOT]);
    engine->wall = clocks[HOST_WALL];

    usec_t step = engine->wall - engine->now - engine->ledger->skew;
    if (llabs(step) < CLOCK_STEP)
        return;

    bool corrects = dating_step(engine->ledger, engine->now, engine->wall - engine->now);
    if (llabs(step) < MINUTE)
        return;
    engine_warn(engine, "the clock has stepped %s by %s; durations are not affected%s",
                step > 0 ? "forward" : "back", duration_format(llabs(step)).text,
                corrects ? ", and what the old clock dated has been moved" : "");
}

static int note_scheduler(const struct stored_job *stored, void *arg)
{
    struct engine *engine = arg;

    if (stored->whole.job->end_wall > engine->wall - 7 * DAY)
        traits_note_presence(engine, stored->whole.job->label.scheduler);
    return 0;
}

int engine_load(struct engine *engine, struct ledger *ledger, const struct store_clock *stored,
                const char *boot_id, const usec_t clocks[HOST_CLOCKS])
{
    unload(engine);
    engine->ledger = ledger;
    engine->clock = *stored;
    set_clock(engine, boot_id, clocks);
    engine_set_time(engine, clocks);
    jobs_resume(engine);
    if (devices_load(engine) < 0)
        return -1;
    ARRAY_FOREACH(gpu, &engine->gpus)
        attribution_resume(engine, gpu);
    return 0;
}

void engine_start(struct engine *engine)
{
    engine->started = engine->now;
    engine->host.store_each_job(engine->host.store, &(struct job_filter){.limit = 32},
                                note_scheduler, engine, NULL);
    sampling_begin(engine);
}

void engine_open_books(struct engine *engine)
{
    assert(!engine->books_open);
    engine->books_open = engine->reviews->opening = true;
    engine->awaits_devices = false;
}

/* A job that we heard of before this boot, and that no spooled event has ended, went down with the
 * machine. The last commit is the last that we know of it. */
static void close_after_reboot(struct engine *engine)
{
    usec_t boot = book_time(engine, 0);

    ARRAY_FOREACH(each, &engine->ledger->jobs) {
        struct job *job = *each;

        if (job->end == FOREVER && (job->announced ? job->announced : job->start) <= boot)
            jobs_end(engine, job, engine->last_stored);
    }
    if (engine->rebooted)
        ARRAY_FOREACH(device, &engine->ledger->devices)
            ledger_leave(engine->ledger, *device, NOBODY, engine->last_stored);
}

static bool has_news(const struct ledger *ledger)
{
    bool news = ledger->urgent;

    ARRAY_FOREACH(device, &ledger->devices)
        news |= (*device)->cursor_dirty;
    return news;
}

/* Brings the books up to date after a look, or where none can be had. */
static void review(struct engine *engine)
{
    struct reviews *reviews = engine->reviews;

    assert(engine->books_open);
    engine->due.review = false;
    /* The next daemon will take each job that runs at our first commit to have been alive then. */
    if (!reviews->any)
        jobs_poll(engine, false);
    jobs_notice_suspensions(engine);
    sampling_book_gaps(engine);
    devices_retire(engine, tenants_evict);
    vitals_review(engine);
    if (engine->now >= reviews->next_posting || ledger_is_crowded(engine->ledger)) {
        reviews->next_posting = engine->now + POSTING_PERIOD - SECOND;
        jobs_settle(engine);
        engine->effects.save_bookings = true;
    }
    ledger_book(engine->ledger);
    engine->effects.save_facts = has_news(engine->ledger);
    engine->effects.reviewed = reviews->any = true;
}

/* Nothing is answered before the first review, so that does not wait long for the driver. */
static usec_t next_review(const struct engine *engine)
{
    if (engine->awaits_devices && !devices_are_known(engine))
        return engine->started + DEVICES_WAIT;
    if (engine->due.review)
        return engine->now;
    return engine->reviews->any ? FOREVER : engine->started + FIRST_LOOK_WAIT;
}

void engine_advance(struct engine *engine)
{
    usec_t soon = engine->now + TIMER_SLACK;

    assert(engine->gpus.count == engine->ledger->devices.count || engine->ledger->broken);
    if (engine->reviews->opening)
        close_after_reboot(engine);
    engine->reviews->opening = false;
    if (sampling_is_due(engine))
        sampling_tick(engine);
    if (engine->due.cpu <= soon)
        jobs_poll(engine, true);
    if (engine->due.batch)
        sampling_continue(engine);
    if (next_review(engine) <= soon && engine->books_open)
        review(engine);
    else if (next_review(engine) <= soon)
        engine->effects.open_books = engine->due.review = true;
    if (engine->effects.reviewed || leases_next(engine) <= soon)
        leases_run(engine);
    if (engine->due.batch)
        sampling_continue(engine);
    assert(engine->effects.batch.count == 0 || !sampling_is_idle(engine));
}

usec_t engine_next(const struct engine *engine)
{
    if (engine->due.batch || engine->reviews->opening)
        return engine->now;
    return min64(min64(sampling_next(engine), next_review(engine)),
                 min64(leases_next(engine), engine->due.cpu));
}
