/* The present clock is believed, and the boot clock says how long ago each thing in this boot was.
 * So a step soon after a boot moves all that the boot has booked. An era is the stretches that move
 * as one: any that is no restart, and the restarts after it. Rows move by whole minutes. */
#include "core/dating.h"

/* The year 2020. A clock that is before it has not been set, and nothing is moved to there. */
#define EARLIEST (1577836800 * SECOND)

static usec_t whole_minutes(usec_t time)
{
    return clock_floor(time + MINUTE / 2, MINUTE);
}

static void move_job(struct ledger *ledger, struct job *job, usec_t from, usec_t to, usec_t by)
{
    bool start = job->start >= from && job->start < to, end = job->end >= from && job->end < to;

    if (start)
        job->start_wall += by;
    /* After a step back, an end may have been held at its start. */
    if (end)
        job->end_wall = start ? job->end_wall + by : stretch_wall_at(ledger, job->end);
    job->end_wall = max64(job->end_wall, job->start_wall);
    if (start || end)
        ledger_change_job(ledger, job);
}

static void move_moment(usec_t *wall, usec_t from, usec_t to, usec_t by)
{
    if (*wall >= from && *wall <= to)
        *wall += by;
}

/* Moves the stretches from `first` up to `end`, and all of theirs that is in memory. */
static void move(struct ledger *ledger, struct stretch *first, struct stretch *end, usec_t now,
                 usec_t by)
{
    bool last = end > stretch_present(ledger);
    usec_t since = first->wall, until = last ? now + ledger->skew : end->before;
    int64_t low = portion_of(first->key, PORTION_OUTAGE);
    int64_t high = portion_of(end[-1].key + 1, PORTION_DOWNTIME);

    for (struct stretch *each = first; each < end; each++) {
        each->before += each > first ? by : 0;
        each->wall += by;
        each->skew += by;
        each->moved += by;
        each->unmoved += by;
        each->dirty = true;
    }
    if (last) {
        ledger->skew += by;
    } else {
        end->before += by;
        end->dirty = true;
    }
    ARRAY_FOREACH(posting, &ledger->postings)
        posting->minute += posting->portion >= low && posting->portion <= high ? by : 0;
    ARRAY_FOREACH(incident, &ledger->incidents)
        move_moment(&incident->wall, since, until, by);
    ARRAY_FOREACH(device, &ledger->devices) {
        ARRAY_FOREACH(fact, &(*device)->facts) {
            if (fact->portion >= low && fact->portion <= high) {
                fact->skew += by;
                fact->stored = false;
            }
        }
        move_moment(&(*device)->condition.last_xid_wall, since, until, by);
        move_moment(&(*device)->condition.withdrawn_wall, since, until, by);
        (*device)->dirty = true;
    }
    ARRAY_FOREACH(job, &ledger->jobs)
        move_job(ledger, *job, first->cause == STRETCH_BIRTH ? -FOREVER : first->from,
                 last ? FOREVER : end->from, by);
}

/* If the era begins before the last one ends, an earlier leap of the clock may have been false. */
static void make_room(struct ledger *ledger, struct stretch *era, usec_t now)
{
    /* Not from the boot: a container has the uptime of its host. */
    usec_t overlap = era->before - stretch_began_wall(era);

    if (overlap < MINUTE || era->wall < EARLIEST)
        return;
    for (struct stretch *older = era; older-- > ledger->stretches.at && older->recent;) {
        if (older->cause != STRETCH_RESTART && stretch_leap(older) > overlap - MINUTE) {
            era->pushed_key = older->key;
            era->pushed = whole_minutes(overlap);
            move(ledger, older, era, now, -era->pushed);
            return;
        }
    }
}

static void give_room_back(struct ledger *ledger, struct stretch *era, usec_t now)
{
    struct stretch *older = stretch_find(ledger, era->pushed_key);

    if (older && older->recent)
        move(ledger, older, era, now, era->pushed);
    era->pushed_key = era->pushed = 0;
}

/* Returns whether the step corrects the present era. */
static bool correct(struct ledger *ledger, usec_t now, usec_t skew)
{
    struct stretch *era = stretch_present(ledger);
    usec_t step = whole_minutes(skew - ledger->skew);

    while (era && era->cause == STRETCH_RESTART)
        era = era > ledger->stretches.at ? era - 1 : NULL;
    if (!era || !era->recent || now + skew < EARLIEST)
        return false;

    usec_t leap = stretch_leap(era) - era->pushed;
    if (now - era->began >= STRETCH_DOUBT && llabs(leap + step) >= llabs(leap) &&
        llabs(era->moved + step) >= llabs(era->moved))
        return false;
    give_room_back(ledger, era, now);
    move(ledger, era, stretch_present(ledger) + 1, now, step);
    make_room(ledger, era, now);
    ledger->skew = skew;
    return true;
}

static struct stretch *begin(struct ledger *ledger, enum stretch_cause cause, usec_t before,
                             usec_t from, usec_t now, usec_t skew)
{
    struct stretch *last = stretch_present(ledger), *added;
    int64_t key = last ? last->key + 1 : 1;

    if (last) {
        last->skew = ledger->skew;
        last->dirty = true;
    }
    ledger->urgent = true;
    if (!(added = array_push(&ledger->stretches))) {
        ledger->broken = true;
        return NULL;
    }
    *added = (struct stretch){key,  cause,  now + skew,  from,        now,
                              skew, before, from + skew, .recent = 1, .dirty = true};
    return added;
}

void dating_begin(struct ledger *ledger, usec_t now, usec_t skew)
{
    begin(ledger, STRETCH_BIRTH, 0, now, now, skew);
    ledger->skew = skew;
}

void dating_restart(struct ledger *ledger, usec_t last_stored, usec_t now, usec_t skew)
{
    bool steady = llabs(skew - ledger->skew) < MINUTE || correct(ledger, now, skew);

    begin(ledger, steady ? STRETCH_RESTART : STRETCH_STEP, last_stored + ledger->skew, last_stored,
          now, skew);
    ledger->skew = skew;
}

void dating_reboot(struct ledger *ledger, usec_t last_stored, usec_t boot, usec_t now, usec_t skew)
{
    struct stretch *era = begin(ledger, STRETCH_BOOT, last_stored + ledger->skew, boot, now, skew);

    if (!era)
        return;
    era->downtime = stretch_downtime(era);
    ARRAY_FOREACH(each, &ledger->devices) {
        struct device *device = *each;
        size_t facts = device->facts.count;

        if (!device->present)
            continue;
        ledger_add_gap(ledger, device, last_stored + era->downtime);
        if (device->facts.count > facts)
            device->facts.at[facts].portion = portion_of(era->key, PORTION_DOWNTIME);
        device->cursor.until = device->cursor.covered_since = max64(device->cursor.until, boot);
    }
    ledger->skew = skew;
    make_room(ledger, era, now);
}

bool dating_step(struct ledger *ledger, usec_t now, usec_t skew)
{
    bool large = llabs(skew - ledger->skew) >= MINUTE,
         corrects = large && correct(ledger, now, skew);

    if (large && !corrects && stretch_present(ledger))
        begin(ledger, STRETCH_STEP, now + ledger->skew, now, now, skew);
    ledger->skew = skew;
    ledger->urgent = true;
    return corrects;
}
