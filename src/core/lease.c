#include "core/lease.h"

#define HOP 128 /* outweighs any difference of position */

static int steps_in(const char *path)
{
    int steps = 0;

    for (; *path; path++)
        steps += *path == '/';
    return steps;
}

/* The hops from one device to the other. Among equals, positions decide: they follow the order of
 * the bus, and neighbours tend to share a bridge in aligned pairs and fours. */
static int distance(const struct lease_table *table, int a, int b)
{
    const char *x = table->place[a], *y = table->place[b];
    size_t common = 0;

    for (size_t i = 0; x[i] && x[i] == y[i]; i++)
        common = x[i] == '/' ? i : common;
    return HOP * (steps_in(x + common) + steps_in(y + common)) + (a ^ b);
}

static int distance_to_all(const struct lease_table *table, int from, gpu_set set)
{
    int sum = 0;

    for (int i = 0; i < table->count; i++)
        sum += set & gpu_set_of(i) ? distance(table, from, i) : 0;
    return sum;
}

/* Adds the nearest candidate until the set has `count`. Returns the sum of the distances added. */
static int grow(const struct lease_table *table, gpu_set *set, gpu_set candidates, int count)
{
    int spread = 0;

    while (gpu_set_size(*set) < count) {
        int best = 0, least = INT32_MAX;

        for (int i = 0; i < table->count; i++) {
            int sum =
                candidates & ~*set & gpu_set_of(i) ? distance_to_all(table, i, *set) : INT32_MAX;

            if (sum < least) {
                least = sum;
                best = i;
            }
        }
        *set |= gpu_set_of(best);
        spread += least;
    }
    return spread;
}

/* `count` devices that lie close together: all of `base`, and the rest from `candidates`. */
static gpu_set choose(const struct lease_table *table, gpu_set base, gpu_set candidates, int count)
{
    gpu_set best = base;
    int least = INT32_MAX;

    if (base) {
        grow(table, &best, candidates, count);
        return best;
    }
    for (int seed = 0; seed < table->count; seed++) {
        gpu_set set = gpu_set_of(seed);
        int spread = candidates & set ? grow(table, &set, candidates, count) : INT32_MAX;

        if (spread < least) {
            least = spread;
            best = set;
        }
    }
    return best;
}

static gpu_set adoptable(const struct lease_table *table, const struct lease_wish *wish)
{
    gpu_set set = 0;

    for (int i = 0; wish->adopts && i < table->count; i++)
        set |= table->occupant[i] == wish->uid ? gpu_set_of(i) : 0;
    return set & table->occupied;
}

/* A user's wishes keep their order under the limit too, or the small would starve the large. */
static bool is_over_limit(const struct lease_table *table, const struct lease_wish *wishes,
                          const struct lease_wish *wish)
{
    int64_t total = wish->leased + wish->count;

    if (table->per_user == 0 || wish->unlimited)
        return false;
    for (const struct lease_wish *earlier = wishes; earlier < wish; earlier++) {
        if (earlier->uid != wish->uid || earlier->unlimited)
            continue;
        if (earlier->obstacle == OBSTACLE_LIMIT && earlier->waits)
            return true;
        total += earlier->granted || earlier->waits ? earlier->count : 0;
    }
    return total > table->per_user;
}

/* What is left for the wishes still to be decided. */
struct stock {
    gpu_set unheld, earmarked;
};

/* Decides a wish as though it could have only the devices `among`. Returns what it earmarks. */
static gpu_set decide(const struct lease_table *table, const struct stock *stock, gpu_set among,
                      bool over_limit, struct lease_wish *wish)
{
    /* Whoever is on a device keeps it from the queue anyway, so adoption passes the earmarks. */
    gpu_set own = adoptable(table, wish) & stock->unheld & among;
    gpu_set empty = stock->unheld & ~table->occupied & among;

    wish->granted = 0;
    wish->obstacle = OBSTACLE_NONE;
    if (gpu_set_size(table->usable & among) < wish->count)
        wish->obstacle = OBSTACLE_UNUSABLE;
    else if (over_limit)
        wish->obstacle = OBSTACLE_LIMIT;
    else if (wish->held)
        wish->obstacle = OBSTACLE_HELD;
    else if (wish->deferred)
        wish->obstacle = OBSTACLE_QUEUE;
    else if (gpu_set_size(own) >= wish->count)
        wish->granted = choose(table, 0, own, wish->count);
    else if (gpu_set_size(own | (empty & ~stock->earmarked)) >= wish->count)
        wish->granted = choose(table, own, empty & ~stock->earmarked, wish->count);
    else
        wish->obstacle = gpu_set_size(own | empty) >= wish->count ? OBSTACLE_QUEUE : OBSTACLE_TAKEN;
    if (wish->waits && (wish->obstacle == OBSTACLE_QUEUE || wish->obstacle == OBSTACLE_TAKEN) &&
        gpu_set_size(own | (among & table->usable & ~table->squatted)) >= wish->count)
        return among;
    return 0;
}

gpu_set lease_plan(const struct lease_table *table, struct lease_wish *wishes, size_t count)
{
    struct stock stock = {.unheld = table->usable & ~table->held};
    gpu_set made_by[LEASE_MAX_GPUS] = {0};
    int vendors = 1;

    for (int i = 0; i < table->count; i++) {
        made_by[table->vendor[i]] |= gpu_set_of(i);
        vendors = (int)max64(vendors, table->vendor[i] + 1);
    }

    for (struct lease_wish *wish = wishes; wish < wishes + count; wish++) {
        bool over_limit = is_over_limit(table, wishes, wish);
        gpu_set earmarks = decide(table, &stock, wish->among & made_by[0], over_limit, wish);

        for (int vendor = 1; vendor < vendors; vendor++) {
            struct lease_wish other = *wish;

            earmarks |= decide(table, &stock, wish->among & made_by[vendor], over_limit, &other);
            if (((other.granted & table->occupied) && !(wish->granted & table->occupied)) ||
                (!wish->granted && (other.granted || wish->obstacle == OBSTACLE_UNUSABLE)))
                *wish = other;
        }
        stock.unheld &= ~wish->granted;
        stock.earmarked |= wish->granted ? 0 : earmarks;
    }
    return stock.unheld & ~table->occupied & ~stock.earmarked;
}
