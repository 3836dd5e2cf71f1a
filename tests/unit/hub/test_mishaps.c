/* What sites do to their machines: renames, clones, restores, wipes, wrong clocks and kills. Set
 * GPUTALLY_SEEDS to run more histories, and GPUTALLY_SEED to follow one. */
#include "machines.h"
#include "random.h"

#define ALL ((1u << NODES) - 1)

static usec_t sum_over(struct store *store, const char *path, const char *query, const char *list,
                       const char *field)
{
    json_t *answer = ask(store, "n", path, query), *row;
    usec_t sum = 0;
    size_t i;

    json_array_foreach(json_object_get(answer, list), i, row)
        sum += micro(row, field);
    json_decref(answer);
    return sum;
}

static usec_t reported(struct store *store, const char *query, const char *field)
{
    return sum_over(store, "/api/v1/report", query, "rows", field);
}

/* Returns the busy time, which is the same however it is added up. */
static usec_t agreed_busy(const struct site *site)
{
    struct store *hub = site->cluster->hub;
    usec_t busy = reported(hub, "by=gpu", "busy_seconds");
    usec_t allocated = reported(hub, "by=user", "allocated_seconds");

    assert_int_equal(reported(hub, "by=user", "busy_seconds"), busy);
    assert_int_equal(reported(hub, "by=node", "job_busy_seconds"), busy);
    assert_int_equal(sum_over(hub, "/api/v1/jobs", "", "jobs", "busy_seconds"), busy);
    assert_int_equal(sum_over(hub, "/api/v1/jobs", "", "jobs", "allocated_seconds"), allocated);
    assert_int_equal(count_of(hub, "SELECT sum(busy_us) FROM job_minutes"), busy);
    assert_int_equal(count_of(hub, "SELECT sum(busy_us) FROM device_minutes"), busy);

    struct query *jobs =
        db_prepare(hub, "SELECT id, sum(busy_us), sum(allocated_us) FROM jobs GROUP BY id");
    while (db_row(hub, jobs))
        assert_in_range(db_int(jobs, 2), db_int(jobs, 1),
                        field_integer(site->allocated, db_text(jobs, 0)));
    CHECKED(db_finish(hub, &err));
    return busy;
}

static void assert_hub_is_right(struct site *site)
{
    pull_all(site, ALL);
    assert_int_equal(agreed_busy(site), busy_offered(site));
}

static void run_job(struct site *site, struct machine *machine, const char *id, usec_t length)
{
    begin_on(site, machine, 0, id);
    live(site, length, 100, NULL);
    end_on(machine, 0);
}

static void assert_job(struct site *site, const char *id, usec_t busy, usec_t allocated,
                       const char *node)
{
    char query[40];

    snprintf(query, sizeof(query), "id=%s", id);

    json_t *job = job_on_hub(site->cluster, query, 1);
    assert_int_equal(micro(job, "busy_seconds"), busy);
    assert_int_equal(micro(job, "allocated_seconds"), allocated);
    assert_string_equal(field_text(job, "node"), node);
    assert_string_equal(field_text(job, "state"), "ended");
    json_decref(job);
}

static void rename_node(struct node *node, const char *name)
{
    TEXT_COPY(node->name, name);
    node->standing = (struct standing){0};
}

static void a_renamed_node_has_its_history_once_and_under_its_new_name(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    run_job(site, machine, "1", 4 * SECOND);
    pull_all(site, ALL);
    wipe(site, machine);
    run_job(site, machine, "2", 5 * SECOND);
    pull_all(site, ALL);
    rename_node(machine->node, "new");
    restart(site, machine, MINUTE);
    assert_hub_is_right(site);
    assert_job(site, "1", 4 * SECOND, 4 * SECOND, "new");
    assert_job(site, "2", 5 * SECOND, 5 * SECOND, "new");
    assert_int_equal(reported(site->cluster->hub, "by=node", "gpus"), NODES * DEVICES * 1000000);
}

static void a_job_is_one_though_its_node_is_renamed_and_wiped_at_once(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    run_job(site, machine, "1", MINUTE);
    begin_on(site, machine, 1, "2");
    live(site, HOUR, 100, NULL);
    pull_all(site, ALL);
    rename_node(machine->node, "new");
    wipe(site, machine);
    live(site, HOUR, 100, NULL);
    assert_hub_is_right(site);
    end_on(machine, 1);
    assert_hub_is_right(site);
    assert_job(site, "1", MINUTE, MINUTE, "new");
    assert_job(site, "2", 2 * HOUR, 2 * HOUR + 50 * SECOND, "new");
    assert_int_equal(jobs_counted(site->cluster), 2);
    assert_int_equal(reported(site->cluster->hub, "by=gpu", "elapsed_seconds"),
                     (site->now - T0 - 17 * SECOND) * NODES * DEVICES);
}

/* One has the GPUs of a node that died, and one has another part of its job. */
static void a_new_node_does_not_take_the_history_of_a_dead_one(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    begin_on(site, machine, 0, "1");
    begin_on(site, machine + 1, 0, "1");
    live(site, HOUR, 100, NULL);
    pull_all(site, 1);
    end_on(machine, 0);
    rename_node(machine->node, "new");
    wipe(site, machine);
    wipe(site, machine + 1);
    run_job(site, machine, "1", MINUTE);
    pull_all(site, ALL);
    assert_int_equal(count_of(site->cluster->hub, "SELECT live FROM ledgers WHERE node = 'n1'"), 1);
}

static void a_dead_nodes_job_is_counted_only_where_it_has_time(void **state)
{
    struct site *site = *state;
    struct store *hub = site->cluster->hub;
    char query[80];

    for (int i = 0; i < 2; i++) {
        begin_on(site, &site->machines[i], 0, i ? "2-alive" : "1-dead");
        begin_on(site, &site->machines[i], 1, "3-both");
        running_job(site->machines[i].node, "3-both")->label.nodes = 2;
    }
    live(site, MINUTE, 100, NULL);
    for (unsigned dead = 0; dead < 2; dead++) {
        usec_t since = site->now + HOUR;

        pull_all(site, ALL);
        live(site, 2 * HOUR, 100, NULL);
        pull_all(site, ALL & ~(1u << dead));
        snprintf(query, sizeof(query), "by=user&since=%lld", (long long)(since / SECOND));
        assert_int_equal(reported(hub, query, "jobs"), 2 * 1000000);
        assert_int_equal(reported(hub, "by=user", "jobs"), 3 * 1000000);
    }
}

static void an_ended_job_stays_as_the_hub_knows_it(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    begin_on(site, machine, 0, "1");
    live(site, 1200 * MSEC, 100, NULL);
    back_up(machine);
    live(site, 8300 * MSEC, 100, NULL);
    end_on(machine, 0);
    pull_all(site, ALL);
    restore(site, machine);
    run_job(site, machine, "2", 9 * MINUTE);
    assert_hub_is_right(site);
    assert_job(site, "1", 9500 * MSEC, 9500 * MSEC, "n1");
    assert_job(site, "2", 9 * MINUTE, 9 * MINUTE, "n1");
    assert_int_equal(jobs_counted(site->cluster), 2);
    assert_int_equal(reported(site->cluster->hub, "by=gpu", "elapsed_seconds"),
                     (site->now - T0 - 17 * SECOND) * NODES * DEVICES);
}

static void a_node_that_has_it_as_running_is_told_of_its_end(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    begin_on(site, machine, 0, "1");
    live(site, MINUTE, 100, NULL);
    back_up(machine);
    live(site, MINUTE, 100, NULL);
    end_on(machine, 0);

    usec_t ended = site->now;
    pull_all(site, ALL);
    TEXT_COPY(machine->running[0], "1");
    restore(site, machine);
    pull_all(site, ALL);
    assert_job(site, "1", 2 * MINUTE, 2 * MINUTE, "n1");
    assert_int_equal(machine->node->standing.endings[0].job, running_job(machine->node, "1")->key);
    assert_int_equal(machine->node->standing.endings[0].wall, ended);
}

static void a_job_that_runs_through_a_restore_is_one_job_with_all_its_time(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    begin_on(site, machine, 0, "1");
    live(site, 2 * HOUR, 100, NULL);
    back_up(machine);
    live(site, 10 * MINUTE, 100, NULL);
    begin_on(site, machine, 1, "2");
    live(site, 2 * HOUR, 100, NULL);
    pull_all(site, ALL);
    restore(site, machine);
    /* What the node keeps apart for a while has gone by the end. */
    for (int day = 0; day < 5; day++) {
        live(site, DAY, 100, NULL);
        assert_hub_is_right(site);
    }
    end_on(machine, 0);
    end_on(machine, 1);
    assert_hub_is_right(site);
    assert_job(site, "1", 5 * DAY + 250 * MINUTE, 5 * DAY + 250 * MINUTE + 70 * SECOND, "n1");
    assert_job(site, "2", 5 * DAY + 2 * HOUR, 5 * DAY + 2 * HOUR + 70 * SECOND, "n1");
    assert_in_range(count_of(machine->node->store, "SELECT count(*) FROM recent_job_minutes"), 1,
                    400);
}

static void a_backup_brings_what_the_hub_never_read(void **state)
{
    struct site *site = *state;
    struct machine *machine = site->machines;

    run_job(site, machine, "1", MINUTE);
    pull_all(site, ALL);
    run_job(site, machine, "2", 2 * MINUTE);
    back_up(machine);
    wipe(site, machine);
    run_job(site, machine, "3", 3 * MINUTE);
    pull_all(site, ALL);
    restore(site, machine);
    run_job(site, machine, "4", 4 * MINUTE);
    assert_hub_is_right(site);
    assert_job(site, "2", 2 * MINUTE, 2 * MINUTE, "n1");
    assert_int_equal(agreed_busy(site), 10 * MINUTE);
}

static json_int_t key_of(struct site *site, const char *query)
{
    json_t *job = job_on_hub(site->cluster, query, 1);
    json_int_t key = field_integer(job, "key");

    json_decref(job);
    return key;
}

static void links_outlive_the_hubs_store(void **state)
{
    struct site *site = *state;
    json_int_t keys[NODES + 1];
    char query[60];

    for (int i = 0; i <= NODES; i++) {
        struct machine *machine = &site->machines[i % NODES];

        if (i == NODES) {
            back_up(machine);
            run_job(site, machine, "lost", MINUTE);
            pull_all(site, ALL);
            restore(site, machine);
        }
        run_job(site, machine, i == NODES ? "late" : "same", MINUTE);
        pull_all(site, ALL);
        live(site, MINUTE, 0, NULL);
        pull_all(site, ALL);
        snprintf(query, sizeof(query), "id=%s&node=n%d", i == NODES ? "late" : "same",
                 i % NODES + 1);
        keys[i] = key_of(site, query);
    }
    live(site, MINUTE, 0, NULL);
    rebuild_hub(site);
    for (int i = NODES; i-- > 0;)
        pull_all(site, 1u << i);
    for (int i = 0; i <= NODES; i++) {
        snprintf(query, sizeof(query), "key=%lld", (long long)keys[i]);

        json_t *job = ask(site->cluster->hub, "hub",
                          i == NODES ? "/api/v1/jobs/late" : "/api/v1/jobs/same", query);
        assert_string_equal(field_text(job, "node"), site->cluster->nodes[i % NODES].name);
        json_decref(job);
    }
}

/* Both the node and the hub have each job at its true time, and nothing in the future. */
static void assert_times_are_true(struct site *site, usec_t start, usec_t length)
{
    struct store *stores[] = {site->machines[0].node->store, site->cluster->hub};
    char query[80];

    assert_hub_is_right(site);
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        json_t *job = ask(stores[i], "n1", "/api/v1/jobs/wrong", "");

        assert_int_equal(field_time(job, "start"), start);
        assert_int_equal(field_time(job, "end"), start + length);
        assert_int_equal(json_array_size(json_object_get(job, "events")), 1);
        assert_int_equal(field_time(json_array_get(json_object_get(job, "events"), 0), "time"),
                         start);
        json_decref(job);
        snprintf(query, sizeof(query), "since=%lld&until=%lld", (long long)(start / SECOND),
                 (long long)(start + length) / SECOND + 60);
        assert_int_equal(reported(stores[i], query, "busy_seconds"), length);
        assert_int_equal(reported(stores[i], "by=gpu", "elapsed_seconds"),
                         (site->now - T0 - 17 * SECOND) * DEVICES * (i ? NODES : 1));
        snprintf(query, sizeof(query), "by=gpu&since=%lld", (long long)site->now / SECOND + 60);
        assert_int_equal(reported(stores[i], query, "elapsed_seconds"), 0);
    }
}

static usec_t run_job_by_wrong_clock(struct site *site)
{
    struct machine *machine = site->machines;
    struct ledger *ledger = machine->node->ledger;
    usec_t start = site->now;

    run_job(site, machine, "wrong", 90 * MINUTE);
    ledger_add_incident(ledger, (struct incident){start + machine->node->ahead, 1, ledger->last_job,
                                                  INCIDENT_XID, 31});
    live(site, 20 * MINUTE, 0, NULL);
    pull_all(site, ALL);
    return start;
}

static void the_books_are_right_once_the_clock_is(void **state)
{
    static const usec_t errors[] = {10 * YEAR, 6 * HOUR, -6 * HOUR, -50 * YEAR};

    for (size_t i = 0; i < 3 * COUNT_OF(errors); i++) {
        struct site *site = *state;
        struct machine *machine = site->machines;
        usec_t error = errors[i % COUNT_OF(errors)];

        run_job(site, machine, "right", HOUR);
        live(site, 2 * MINUTE, 0, NULL);
        /* It boots so, or it steps so; and it is corrected under the daemon, or while that is down.
         */
        if (i / COUNT_OF(errors) == 1)
            set_clock(machine, error);
        else
            reboot(site, machine, 2 * HOUR, error);

        usec_t start = run_job_by_wrong_clock(site);
        if (i / COUNT_OF(errors) == 2) {
            machine->node->ahead = 0;
            restart(site, machine, MINUTE);
        } else {
            set_clock(machine, 0);
        }
        live(site, MINUTE, 0, NULL);
        assert_times_are_true(site, start, 90 * MINUTE);
        close_site(state);
        open_site(state);
    }
}

static void so_they_are_if_the_next_boot_corrects_it(void **state)
{
    struct site *site = *state;

    run_job(site, site->machines, "right", HOUR);
    reboot(site, site->machines, 2 * HOUR, 10 * YEAR);

    usec_t start = run_job_by_wrong_clock(site);
    reboot(site, site->machines, 0, 0);
    live(site, MINUTE, 0, NULL);
    assert_times_are_true(site, start, 90 * MINUTE);
}

static void a_container_with_its_hosts_uptime_moves_nothing(void **state)
{
    struct site *site = *state;
    usec_t start = run_job_by_wrong_clock(site);

    site->machines->booted -= 2 * DAY;
    site->machines->boots++;
    restart(site, site->machines, MINUTE);
    pull_all(site, ALL);

    json_t *job = job_on_hub(site->cluster, "id=wrong", 1);
    assert_int_equal(field_time(job, "start"), start);
    json_decref(job);
}

static void a_step_long_after_the_boot_moves_nothing_older(void **state)
{
    struct site *site = *state;
    usec_t start = run_job_by_wrong_clock(site);

    live(site, 2 * DAY, 0, NULL);
    set_clock(site->machines, 6 * HOUR);
    live(site, HOUR, 0, NULL);
    pull_all(site, ALL);

    json_t *job = job_on_hub(site->cluster, "id=wrong", 1);
    assert_int_equal(field_time(job, "start"), start);
    json_decref(job);
    set_clock(site->machines, 0);
    assert_times_are_true(site, start, 90 * MINUTE);
}

static void a_job_is_one_though_a_nodes_clock_is_behind(void **state)
{
    struct site *site = *state;
    usec_t starts[2];

    reboot(site, &site->machines[1], MINUTE, -6 * HOUR);
    for (int run = 0; run < 2; run++) {
        starts[run] = site->now;
        for (int i = 0; i < 2; i++) {
            begin_on(site, &site->machines[i], 0, "7");
            running_job(site->machines[i].node, "7")->label.nodes = 2;
        }
        live(site, 10 * MINUTE, 100, NULL);
        pull_all(site, ALL);
        for (int i = 0; i < 2; i++)
            end_on(&site->machines[i], 0);
        live(site, MINUTE, 0, NULL);
    }
    pull_all(site, ALL);

    json_t *job = job_on_hub(site->cluster, "id=7", 2);
    assert_false(field_is(job, "partial"));
    assert_int_equal(field_time(job, "start"), starts[1]);
    assert_int_equal(field_time(job, "end"), starts[1] + 10 * MINUTE);
    assert_string_equal(field_text(job, "verdict"), "efficient");
    json_decref(job);
    assert_int_equal(jobs_counted(site->cluster), 2);
}

static void restore_hub(struct site *site)
{
    struct cluster *cluster = site->cluster;

    copy_database(site->hub_backup.store, cluster->hub);
    site->hub_knows = site->hub_backup.knows;
    for (int i = 0; i < NODES; i++)
        cluster->nodes[i].standing = (struct standing){0};
}

/* One that notices is as if wiped. This one does not, since its image is from release 0.1.0. */
static void become_clone(struct site *site, struct machine *machine, struct machine *original)
{
    struct copy image = {0};

    drain(original);
    take_copy(&image, original->node->store, &original->knows);
    restart(site, original, SECOND);
    memset(machine->running, 0, sizeof(machine->running));
    put_ledger(site, machine, &image);
    store_close(image.store);
    site->has_clones = true;
}

static void clones_that_do_not_notice_add_only_their_own_work(void **state)
{
    struct site *site = *state;

    run_job(site, site->machines, "image", 4 * SECOND);
    pull_all(site, ALL);
    for (int i = 1; i < NODES; i++) {
        become_clone(site, &site->machines[i], site->machines);
        run_job(site, &site->machines[i], i == 1 ? "second" : "third", MINUTE);
    }
    for (int rebuilt = 0; rebuilt < 2; rebuilt++) {
        assert_hub_is_right(site);
        assert_job(site, "image", 4 * SECOND, 4 * SECOND, "n1");
        assert_job(site, "third", MINUTE, MINUTE, "n3");
        rebuild_hub(site);
    }
}

static const char *have_mishap(struct site *site, struct machine *machine, uint64_t *seed,
                               bool clones)
{
    static const usec_t errors[] = {0, 0, 0, 6 * HOUR, -6 * HOUR, 10 * YEAR};
    usec_t error = errors[random_below(seed, COUNT_OF(errors))];
    bool local = !site->cluster->hub->engine->remote;
    char name[8];

    switch (random_below(seed, 14)) {
    case 0:
        drain(machine);
        snprintf(name, sizeof(name), "r%d", site->turn);
        rename_node(machine->node, name);
        restart(site, machine, 5 * SECOND);
        return "rename";
    case 1:
        if (!clones)
            return "nothing";
        become_clone(site, machine, &site->machines[(machine->number + 1) % NODES]);
        return "clone";
    case 2:
    case 3:
        back_up(machine);
        return "backup";
    case 4:
    case 5:
        if (!machine->backup.store)
            return "nothing";
        restore(site, machine);
        return "restore";
    case 6:
        wipe(site, machine);
        return "wipe";
    case 7:
        restart(site, machine, (1 + random_below(seed, 900)) * SECOND);
        return "kill";
    case 8:
        reboot(site, machine, random_below(seed, 900) * SECOND, error);
        return error ? "boot with a wrong clock" : "boot";
    case 9:
        set_clock(machine, error);
        return error ? "wrong clock" : "right clock";
    case 10:
        if (local)
            take_copy(&site->hub_backup, site->cluster->hub, &site->hub_knows);
        return "backup of the hub";
    case 11:
        if (site->hub_backup.store)
            restore_hub(site);
        return "restore of the hub";
    case 12:
        rebuild_hub(site);
        return "rebuild of the hub";
    default:
        pull(site->cluster, ALL, 2000);
        restart(site, machine, SECOND);
        pull_all(site, ALL);
        return "kill in the middle of a pull";
    }
}

static void follow_history(struct site *site, uint64_t seed, bool verbose)
{
    bool clones = seed % 3 == 0;

    for (int step = 0; step < 25; step++) {
        struct machine *machine = &site->machines[random_below(&seed, NODES)];
        char id[24];

        for (int i = 0; i < NODES * DEVICES; i++) {
            struct machine *host = &site->machines[i / DEVICES];

            snprintf(id, sizeof(id), "%d-%d-%d", (int)random_below(&seed, 3), i, step);
            if (random_below(&seed, 3))
                continue;
            if (host->running[i % DEVICES][0])
                end_on(host, i % DEVICES);
            else
                begin_on(site, host, i % DEVICES, id);
        }
        live(site, (5 + random_below(&seed, 1500)) * SECOND, (int)random_below(&seed, 101), NULL);
        pull_all(site, (unsigned)random_below(&seed, ALL + 1));

        const char *what = have_mishap(site, machine, &seed, clones);
        unsigned which = (unsigned)random_below(&seed, ALL + 1);
        if (verbose)
            print_message("turn %d, machine %d: %s; pull %u\n", site->turn, machine->number, what,
                          which);
        pull_all(site, which);
        /* A clone cannot say which of its starts its original will give us too. */
        assert_in_range(agreed_busy(site), site->has_clones ? 0 : busy_offered(site),
                        busy_offered(site));
    }
}

static void the_hub_has_all_that_was_not_lost_and_no_more(void **state)
{
    const char *one = getenv("GPUTALLY_SEED"), *many = getenv("GPUTALLY_SEEDS");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t count = one ? 1 : many ? strtoull(many, NULL, 10) : 4;

    for (uint64_t seed = first; seed < first + count; seed++) {
        print_message("# seed %llu\n", (unsigned long long)seed);
        follow_history(*state, seed, one);
        close_site(state);
        open_site(state);
    }
}

/* An old copy boots, and a correction gives it downtime that its book time does not have. */
static void downtime_is_allocated_to_no_job(void **state)
{
    follow_history(*state, 129, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        AT_SITE(a_renamed_node_has_its_history_once_and_under_its_new_name),
        AT_SITE(a_job_is_one_though_its_node_is_renamed_and_wiped_at_once),
        AT_SITE(a_new_node_does_not_take_the_history_of_a_dead_one),
        AT_SITE(a_dead_nodes_job_is_counted_only_where_it_has_time),
        AT_SITE(an_ended_job_stays_as_the_hub_knows_it),
        AT_SITE(a_node_that_has_it_as_running_is_told_of_its_end),
        AT_SITE(a_job_that_runs_through_a_restore_is_one_job_with_all_its_time),
        AT_SITE(a_backup_brings_what_the_hub_never_read),
        AT_SITE(clones_that_do_not_notice_add_only_their_own_work),
        AT_SITE(links_outlive_the_hubs_store),
        AT_SITE(the_books_are_right_once_the_clock_is),
        AT_SITE(so_they_are_if_the_next_boot_corrects_it),
        AT_SITE(a_container_with_its_hosts_uptime_moves_nothing),
        AT_SITE(a_step_long_after_the_boot_moves_nothing_older),
        AT_SITE(a_job_is_one_though_a_nodes_clock_is_behind),
        AT_SITE(downtime_is_allocated_to_no_job),
        AT_SITE(the_hub_has_all_that_was_not_lost_and_no_more),
    };

    if (getenv("GPUTALLY_SEED"))
        cmocka_set_test_filter("the_hub_has_all*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
