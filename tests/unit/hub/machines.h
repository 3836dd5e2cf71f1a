/* The machines under a cluster's nodes: their clocks, their jobs, and what sites do to them. What
 * really happens is kept beside each ledger, minute by minute. */
#ifndef GPUTALLY_TESTS_MACHINES_H
#define GPUTALLY_TESTS_MACHINES_H

#include <limits.h>

#include "cluster.h"
#include "util/field.h"

#define MOST_TURNS 400
#define YEAR       (365 * DAY)

/* What one copy of the books knows: a bit for each turn of a machine whose work it has. */
struct knowledge {
    bool has[NODES][MOST_TURNS];
};

struct copy {
    struct store *store;
    struct knowledge knows;
};

struct machine {
    struct node *node;
    int number, boots, jobs;
    usec_t booted, base; /* true time; and book time less the time since then */
    struct knowledge knows;
    struct copy backup;
    char running[DEVICES][24]; /* the id of the job on each GPU, or nothing */
    usec_t started[DEVICES];
};

struct site {
    struct cluster *cluster;
    usec_t now; /* true time */
    int turn;
    struct machine machines[NODES];
    usec_t busy[NODES][MOST_TURNS]; /* of each machine's GPUs together */
    json_t *allocated;              /* to each job, so far */
    struct knowledge hub_knows;
    struct copy hub_backup;
    bool has_clones;
};

static inline void store_books(struct machine *machine)
{
    struct node *node = machine->node;
    struct store_clock clock = {"", machine->base, node->now, node->now + node->ledger->skew};

    snprintf(clock.boot_id, sizeof(clock.boot_id), "%d %d", machine->number, machine->boots);
    CHECKED(store_save(node->store, node->ledger, &clock, STORE_BOOKINGS, &err));
}

static inline struct job *running_job(const struct node *node, const char *id)
{
    ARRAY_FOREACH(job, &node->ledger->jobs)
        if ((*job)->end == FOREVER && text_equal((*job)->label.id, id))
            return *job;
    return NULL;
}

static inline void adopt(struct machine *machine, int gpu, usec_t start)
{
    struct node *node = machine->node;
    struct job *job = new_job(node->ledger, "slurm", machine->running[gpu], node->now);

    snprintf(job->label.user, sizeof(job->label.user), "user%c", machine->running[gpu][0]);
    job->label.nodes = 1;
    ledger_hold(node->ledger, node->ledger->devices.at[gpu], job);
    ledger_arrive(node->ledger, node->ledger->devices.at[gpu], job->key, node->now);
    ledger_backdate_job(node->ledger, job, start);
}

/* As the engine does: it sets its clock, ends the jobs that have gone, and adopts the others. */
static inline void start_daemon(struct site *site, struct machine *machine)
{
    struct node *node = machine->node;
    struct store_clock clock = reload(node);
    struct ledger *ledger = node->ledger;
    usec_t up = site->now - machine->booted, wall = site->now + node->ahead;
    char boot_id[BOOT_ID_SIZE];

    snprintf(boot_id, sizeof(boot_id), "%d %d", machine->number, machine->boots);

    bool rebooted = clock.book && !text_equal(boot_id, clock.boot_id);
    machine->base = !clock.book ? wall - up
                    : rebooted  ? clock.book + max64(wall - clock.wall, up) - up
                                : clock.base;
    node->now = machine->base + up;
    if (!clock.book)
        dating_begin(ledger, node->now, wall - node->now);
    else if (rebooted)
        dating_reboot(ledger, clock.book, machine->base, node->now, wall - node->now);
    else
        dating_restart(ledger, clock.book, node->now, wall - node->now);
    for (int i = 0; i < DEVICES; i++) {
        struct device *device =
            clock.book ? ledger->devices.at[i] : ledger_add_device(ledger, node->now);

        snprintf(device->uuid, sizeof(device->uuid), "GPU-%d-%d", machine->number, i);
        device->index = i;
        device->dirty = true;
        ledger_add_gap(ledger, device, node->now);
    }
    ARRAY_FOREACH(job, &ledger->jobs)
        if (!text_equal((*job)->label.id, machine->running[0]) &&
            !text_equal((*job)->label.id, machine->running[1]))
            ledger_end_job(ledger, *job, clock.book);
    for (int i = 0; i < DEVICES; i++)
        if (machine->running[i][0] && !running_job(node, machine->running[i]))
            adopt(machine, i, node->now - (site->now - machine->started[i]));
    store_books(machine);
}

/* Time passes. The daemon of the machine `down`, if any, does not run meanwhile. */
static inline void live(struct site *site, usec_t length, int percent, const struct machine *down)
{
    assert_true(site->turn < MOST_TURNS);
    site->now += length;
    site->cluster->now = site->now;
    for (struct machine *machine = site->machines; machine < site->machines + NODES; machine++) {
        for (int i = 0; i < DEVICES; i++) {
            bool held = machine->running[i][0];

            if (held)
                json_object_set_new(
                    site->allocated, machine->running[i],
                    json_integer(field_integer(site->allocated, machine->running[i]) + length));
            site->busy[machine->number][site->turn] += held ? length / 100 * percent : 0;
            if (machine != down)
                work(machine->node->ledger, i, length, held ? percent : 0);
        }
        if (machine == down)
            continue;
        machine->knows.has[machine->number][site->turn] = true;
        machine->node->now += length;
        store_books(machine);
        ledger_settle(machine->node->ledger, machine->node->now);
        store_books(machine);
    }
    site->turn++;
}

static inline void begin_on(struct site *site, struct machine *machine, int gpu, const char *id)
{
    TEXT_COPY(machine->running[gpu], id);
    machine->started[gpu] = site->now;
    adopt(machine, gpu, machine->node->now);
    store_books(machine);
}

static inline void end_on(struct machine *machine, int gpu)
{
    ledger_end_job(machine->node->ledger, running_job(machine->node, machine->running[gpu]),
                   machine->node->now);
    machine->running[gpu][0] = '\0';
    store_books(machine);
}

static inline void drain(struct machine *machine)
{
    for (int i = 0; i < DEVICES; i++)
        if (machine->running[i][0])
            end_on(machine, i);
}

static inline void restart(struct site *site, struct machine *machine, usec_t outage)
{
    live(site, outage, 50, machine);
    start_daemon(site, machine);
}

/* It comes back with a clock that is that far ahead. */
static inline void reboot(struct site *site, struct machine *machine, usec_t downtime, usec_t ahead)
{
    memset(machine->running, 0, sizeof(machine->running));
    live(site, downtime, 50, machine);
    machine->booted = site->now;
    machine->boots++;
    machine->node->ahead = ahead;
    restart(site, machine, 20 * SECOND);
}

static inline void set_clock(struct machine *machine, usec_t ahead)
{
    struct node *node = machine->node;

    dating_step(node->ledger, node->now, node->ledger->skew + ahead - node->ahead);
    node->ahead = ahead;
    store_books(machine);
}

static inline void take_copy(struct copy *copy, struct store *from, const struct knowledge *knows)
{
    if (!copy->store)
        assert_non_null(copy->store = from->hub ? store_open_hub(STORE_IN_MEMORY, NULL)
                                                : store_open(STORE_IN_MEMORY, NULL));
    copy_database(from, copy->store);
    TEXT_COPY(copy->store->id, from->id);
    copy->knows = *knows;
}

static inline void back_up(struct machine *machine)
{
    take_copy(&machine->backup, machine->node->store, &machine->knows);
}

static inline void put_ledger(struct site *site, struct machine *machine, const struct copy *copy)
{
    copy_database(copy->store, machine->node->store);
    TEXT_COPY(machine->node->store->id, copy->store->id);
    machine->knows = copy->knows;
    restart(site, machine, 70 * SECOND);
}

static inline void restore(struct site *site, struct machine *machine)
{
    put_ledger(site, machine, &machine->backup);
}

static inline void wipe(struct site *site, struct machine *machine)
{
    store_close(machine->node->store);
    assert_non_null(machine->node->store = store_open(STORE_IN_MEMORY, NULL));
    machine->knows = (struct knowledge){{{false}}};
    restart(site, machine, 50 * SECOND);
}

/* In small pages, as when there is much to catch up with. A page costs a server some 80 round
 * trips, so there only the first few are small. */
static inline void pull_all(struct site *site, unsigned which)
{
    int small = site->cluster->hub->engine->remote ? 4 : INT_MAX;

    for (int pages = 0; pull(site->cluster, which, pages < small ? 20000 : PULL_PAGE_LIMIT);
         pages++)
        assert_true(pages < 2000);
    for (int i = 0; i < NODES; i++)
        for (int of = 0; of < NODES && which >> i & 1; of++)
            for (int turn = 0; turn < site->turn; turn++)
                site->hub_knows.has[of][turn] |= site->machines[i].knows.has[of][turn];
}

static inline void rebuild_hub(struct site *site)
{
    empty_hub(site->cluster);
    site->hub_knows = (struct knowledge){{{false}}};
}

/* The work of all the turns that the hub has been offered. */
static inline usec_t busy_offered(const struct site *site)
{
    usec_t sum = 0;

    for (int of = 0; of < NODES; of++)
        for (int turn = 0; turn < site->turn; turn++)
            sum += site->hub_knows.has[of][turn] ? site->busy[of][turn] : 0;
    return sum;
}

static inline int open_site(void **state)
{
    struct site *site = calloc(1, sizeof(*site));

    set_up(state);
    site->allocated = json_object();
    site->cluster = *state;
    site->cluster->now = site->now = T0 + 17 * SECOND;
    for (int i = 0; i < NODES; i++) {
        struct machine *machine = &site->machines[i];

        *machine = (struct machine){&site->cluster->nodes[i], i, .booted = T0 - HOUR};
        store_close(machine->node->store);
        machine->node->store = store_open(STORE_IN_MEMORY, NULL);
        start_daemon(site, machine);
    }
    *state = site;
    return 0;
}

static inline int close_site(void **state)
{
    struct site *site = *state;

    for (int i = 0; i < NODES; i++)
        store_close(site->machines[i].backup.store);
    store_close(site->hub_backup.store);
    json_decref(site->allocated);
    *state = site->cluster;
    free(site);
    return tear_down(state);
}

#define AT_SITE(name) cmocka_unit_test_setup_teardown(name, open_site, close_site)

#endif
