/* The table of leases and its queue. */
#include "core/lease.h"
#include "random.h"
#include "unit.h"

#define ALL(count) (gpu_set_of(count) - 1)

static struct lease_table node_of(int count)
{
    struct lease_table table = {.count = count, .usable = ALL(count)};

    for (int i = 0; i < count; i++) {
        table.occupant[i] = UNKNOWN;
        table.place[i] = "";
    }
    return table;
}

static struct lease_wish wish_for(int64_t uid, int count, gpu_set among)
{
    return (struct lease_wish){.uid = uid, .count = count, .among = among, .waits = true};
}

static void a_large_wish_keeps_small_ones_off_what_it_needs(void **state)
{
    struct lease_table table = node_of(6);
    struct lease_wish wishes[] = {wish_for(1, 4, 0x0f), wish_for(2, 1, 0x0f), wish_for(3, 1, 0x3f)};

    (void)state;
    table.held = 0x01;
    assert_int_equal(lease_plan(&table, wishes, 3), 0x20);
    assert_int_equal(wishes[0].obstacle, OBSTACLE_TAKEN);
    assert_int_equal(wishes[1].obstacle, OBSTACLE_QUEUE);
    assert_int_equal(wishes[2].granted, 0x10);
}

static void a_lease_is_of_one_vendor(void **state)
{
    struct lease_table table = node_of(5);
    struct lease_wish wishes[] = {wish_for(1, 4, 0x1f), wish_for(2, 3, 0x1f), wish_for(3, 2, 0x1f)};

    (void)state;
    table.vendor[2] = table.vendor[3] = table.vendor[4] = 2;
    table.held = 0x04;
    lease_plan(&table, wishes, 3);
    assert_int_equal(wishes[0].obstacle, OBSTACLE_UNUSABLE);
    assert_int_equal(wishes[1].obstacle, OBSTACLE_TAKEN);
    assert_int_equal(wishes[2].granted, 0x03); /* the wish before it could never use these */
    table.held = 0x05;
    lease_plan(&table, wishes + 2, 1);
    assert_int_equal(wishes[2].granted, 0x18);
}

static void a_wish_that_waiting_cannot_help_holds_nobody_up(void **state)
{
    struct lease_table table = node_of(4);
    struct lease_wish wishes[] = {wish_for(1, 4, 0xf), wish_for(2, 2, 0xf), wish_for(2, 1, 0xf),
                                  wish_for(3, 1, 0xf)};

    (void)state;
    table.usable = 0x7;
    table.per_user = 2;
    wishes[1].leased = wishes[2].leased = 1;
    lease_plan(&table, wishes, 4);
    assert_int_equal(wishes[0].obstacle, OBSTACLE_UNUSABLE);
    assert_int_equal(wishes[1].obstacle, OBSTACLE_LIMIT);
    assert_int_equal(wishes[2].obstacle, OBSTACLE_LIMIT);
    assert_int_equal(wishes[3].granted, 0x1);
}

static void a_lasting_outsider_does_not_let_one_wish_empty_the_node(void **state)
{
    struct lease_table table = node_of(4);
    struct lease_wish wishes[] = {wish_for(1, 4, 0xf), wish_for(2, 1, 0xf)};

    (void)state;
    table.occupied = 0x1;
    assert_int_equal(lease_plan(&table, wishes, 2), 0);
    assert_int_equal(wishes[1].obstacle, OBSTACLE_QUEUE);
    table.squatted = 0x1;
    assert_int_equal(lease_plan(&table, wishes, 2), 0xc);
    assert_int_equal(wishes[1].granted, 0x2);
}

static void only_its_own_user_adopts_an_occupied_device(void **state)
{
    struct lease_table table = node_of(2);
    struct lease_wish wishes[] = {wish_for(7, 2, 0x3), wish_for(8, 1, 0x2), wish_for(7, 1, 0x3)};

    (void)state;
    table.occupied = 0x2;
    table.occupant[1] = 7;
    wishes[1].adopts = wishes[2].adopts = true;
    lease_plan(&table, wishes, 3);
    assert_int_equal(wishes[0].granted | wishes[1].granted, 0);
    assert_int_equal(wishes[2].granted, 0x2);
}

static void devices_that_are_close_are_preferred(void **state)
{
    static const char *const places[] = {"/0/root/a/1", "/1/root/c/1", "/0/root/b/1", "/1/root/d/1",
                                         "/0/root/b/2"};
    struct lease_table table = node_of(5);
    struct lease_wish wish = wish_for(1, 2, 0x1f);

    (void)state;
    table.held = 0x01;
    lease_plan(&table, &wish, 1);
    assert_int_equal(wish.granted, 0x0c); /* with no places known, an aligned pair */
    table.held = 0;
    for (int i = 0; i < 5; i++)
        table.place[i] = places[i];
    lease_plan(&table, &wish, 1);
    assert_int_equal(wish.granted, 0x14);
    wish.count = 3;
    lease_plan(&table, &wish, 1);
    assert_int_equal(wish.granted, 0x15);
}

#define GPUS      8
#define USERS     4
#define MOST      24
#define LONGEST   6 /* rounds that a lease lasts */
#define ROUNDS    1500
#define LAST_CALL 1000 /* after which no wish comes and no device is in trouble */

struct world {
    uint64_t seed;
    struct lease_table table;
    struct lease_wish queue[MOST];
    int came[MOST], round, grants;
    size_t waiting;
    struct {
        int64_t uid;
        int until;
    } leases[GPUS];
};

static void stir(struct world *world, bool troubled)
{
    struct lease_table *table = &world->table;
    int gpu = (int)random_below(&world->seed, GPUS);

    for (int i = 0; i < GPUS; i++)
        table->held &= world->leases[i].until <= world->round ? ~gpu_set_of(i) : ~(gpu_set)0;
    if (troubled && world->round < LAST_CALL) {
        table->occupant[gpu] = random_below(&world->seed, USERS);
        table->occupied &= (gpu_set)random_below(&world->seed, 256);
        table->occupied |= random_below(&world->seed, 3) ? 0 : gpu_set_of(gpu);
        table->usable = ALL(GPUS) & ~(random_below(&world->seed, 8) ? 0 : gpu_set_of(gpu));
    } else {
        table->occupied = 0;
        table->usable = ALL(GPUS);
    }
    while (world->round < LAST_CALL && world->waiting < MOST && random_below(&world->seed, 2)) {
        gpu_set among = random_below(&world->seed, 2)
                            ? ALL(GPUS)
                            : (gpu_set)random_below(&world->seed, 255) + 1;
        int64_t most = min64(gpu_set_size(among), table->per_user ? table->per_user : GPUS);
        struct lease_wish *wish = &world->queue[world->waiting];

        *wish = wish_for(random_below(&world->seed, USERS),
                         random_below(&world->seed, 5) ? 1 : (int)most, among);
        wish->adopts = random_below(&world->seed, 4) == 0;
        world->came[world->waiting++] = world->round;
    }
}

static int leased_to(const struct world *world, int64_t uid)
{
    int count = 0;

    for (int i = 0; i < GPUS; i++)
        count += (world->table.held >> i & 1) && world->leases[i].uid == uid;
    return count;
}

static void take(struct world *world, const struct lease_wish *wish)
{
    struct lease_table *table = &world->table;
    int until = world->round + 1 + (int)random_below(&world->seed, LONGEST);

    assert_int_equal(gpu_set_size(wish->granted), wish->count);
    assert_int_equal(wish->granted & (table->held | ~table->usable | ~wish->among), 0);
    for (int i = 0; i < GPUS; i++) {
        if (!(wish->granted >> i & 1))
            continue;
        assert_true(!(table->occupied >> i & 1) ||
                    (wish->adopts && table->occupant[i] == wish->uid));
        world->leases[i].uid = wish->uid;
        world->leases[i].until = until;
    }
    table->held |= wish->granted;
    world->grants++;
    assert_true(table->per_user == 0 || leased_to(world, wish->uid) <= table->per_user);
}

static void no_device_is_ever_in_two_leases_and_nobody_starves(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct world world = {.seed = seed, .table = node_of(GPUS)};
        bool troubled = seed % 2;

        world.table.per_user = seed % 3 ? 0 : 3;
        for (; world.round < ROUNDS; world.round++) {
            size_t kept = 0;

            stir(&world, troubled);
            for (size_t i = 0; i < world.waiting; i++)
                world.queue[i].leased = leased_to(&world, world.queue[i].uid);
            gpu_set spare = lease_plan(&world.table, world.queue, world.waiting);
            for (size_t i = 0; i < world.waiting; i++) {
                /* With nothing but leases in its way, a wish waits only for those ahead of it. */
                assert_true(troubled || world.round - world.came[i] <= 2 * MOST * LONGEST);
                if (world.queue[i].granted) {
                    take(&world, &world.queue[i]);
                    continue;
                }
                world.came[kept] = world.came[i];
                world.queue[kept++] = world.queue[i];
            }
            world.waiting = kept;
            assert_int_equal(spare & (world.table.held | world.table.occupied), 0);
        }
        assert_true(world.grants > 100);
        assert_int_equal(world.waiting, 0);
        assert_int_equal(world.table.held, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_wish_keeps_small_ones_off_what_it_needs),
        cmocka_unit_test(a_lease_is_of_one_vendor),
        cmocka_unit_test(a_wish_that_waiting_cannot_help_holds_nobody_up),
        cmocka_unit_test(a_lasting_outsider_does_not_let_one_wish_empty_the_node),
        cmocka_unit_test(only_its_own_user_adopts_an_occupied_device),
        cmocka_unit_test(devices_that_are_close_are_preferred),
        cmocka_unit_test(no_device_is_ever_in_two_leases_and_nobody_starves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
