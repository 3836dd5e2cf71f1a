#include "store/orders.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "store/db.h"
#include "util/json.h"
#include "util/random.h"
#include "util/text.h"

#define HEX_DIGITS  DIGITS "abcdef"
#define DIGEST_SIZE sizeof(((struct forgetting *)NULL)->digest)

/* A name is easy to guess, so a stronger hash would hide it no better. */
static void make_digest(char digest[DIGEST_SIZE], const char *user)
{
    snprintf(digest, DIGEST_SIZE, "%016" PRIx64, text_hash(user, strlen(user)));
}

int forgetting_check_user(const char *user, struct error *err)
{
    if (!user || !*user || strlen(user) >= USER_NAME_SIZE)
        return error_set(err, "'user' must be a name of 1 to %d bytes", USER_NAME_SIZE - 1);
    return 0;
}

int forgetting_make(struct forgetting *order, const char *user, usec_t now, struct error *err)
{
    char digits[13];

    *order = (struct forgetting){.before = now};
    if (forgetting_check_user(user, err) < 0)
        return -1;
    if (random_hex(digits, sizeof(digits)) < 0)
        return error_errno(err, "cannot make a pseudonym");
    snprintf(order->pseudonym, sizeof(order->pseudonym), PSEUDONYM_PREFIX "%s", digits);
    make_digest(order->digest, user);
    return 0;
}

bool forgetting_set(struct forgetting *order, const char *pseudonym, const char *digest,
                    usec_t before)
{
    const char *digits = text_after(pseudonym, PSEUDONYM_PREFIX);

    order->before = before;
    return digits && *digits && !digits[strspn(digits, HEX_DIGITS)] &&
           TEXT_COPY(order->pseudonym, pseudonym) && TEXT_COPY(order->digest, digest) &&
           strspn(digest, HEX_DIGITS) == DIGEST_SIZE - 1 && before > -FOREVER && before < FOREVER;
}

struct orders *store_orders(struct store *store)
{
    return &store->orders;
}

int orders_add(struct orders *orders, const struct forgetting *order, struct error *err)
{
    if (json_object_get(orders->places, order->pseudonym))
        return 0;
    if (orders->list.count >= MOST_ORDERS)
        return error_set(err, "the limit of %d orders to forget has been reached", MOST_ORDERS);
    if (!orders->places)
        orders->places = json_object();
    if (array_reserve(&orders->list, 1) < 0 ||
        json_number_for(orders->places, order->pseudonym, (int)orders->list.count) < 0)
        return error_memory(err);
    orders->list.at[orders->list.count++] = *order;
    orders->latest = max64(orders->latest, order->before);
    return 1;
}

bool orders_limit(struct orders *orders, usec_t now)
{
    if (orders->latest <= now)
        return false;
    ARRAY_FOREACH(order, &orders->list)
        order->before = min64(order->before, now);
    orders->latest = now;
    orders->stored = 0;
    return true;
}

/* A hub of format 1 kept the name itself, which the migration has marked with "=". */
static int read_table(struct store *store, struct error *err)
{
    struct query *rows = db_prepare(store, "SELECT * FROM forgotten ORDER BY 3, 1");
    struct orders *orders = &store->orders;
    bool any_name = false;
    struct error why;

    while (db_row(store, rows)) {
        const char *name = text_after(db_text(rows, 1), "=");
        char digest[DIGEST_SIZE];
        struct forgetting order;

        if (name)
            make_digest(digest, name);
        any_name |= name != NULL;
        if (!forgetting_set(&order, db_text(rows, 0), name ? digest : db_text(rows, 1),
                            db_int(rows, 2)))
            db_fail_damaged(store, "an order to forget cannot be read");
        else if (orders_add(orders, &order, &why) < 0)
            db_fail(store, "%s", why.text);
    }
    orders->stored = any_name ? 0 : orders->list.count;
    return db_finish(store, err);
}

static bool parse_line(char *line, struct forgetting *order)
{
    char *pseudonym = strsep(&line, " "), *digest = strsep(&line, " "), *end = line;
    usec_t before = line ? strtoll(line, &end, 10) : 0;

    return end != line && *end == '\n' && forgetting_set(order, pseudonym, digest, before);
}

int orders_read(struct orders *orders, const char *folder, struct error *err)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/" ORDERS_FILE, folder);

    FILE *file = fopen(path, "re");
    struct forgetting order;
    char line[80];
    int result = 0;

    if (!file)
        return errno == ENOENT ? 0 : error_errno(err, "cannot read %s", path);
    for (int number = 1; result >= 0 && fgets(line, sizeof(line), file); number++)
        result =
            parse_line(line, &order)
                ? orders_add(orders, &order, err)
                : error_set(err,
                            "%s:%d: this line is not a valid request to forget a user; correct it, "
                            "or move the file away, and it will be written again from the ledger",
                            path, number);
    if (ferror(file))
        result = error_errno(err, "cannot read %s", path);
    fclose(file);
    return result < 0 ? -1 : 0;
}

int orders_load(struct store *store, const char *folder, struct error *err)
{
    return read_table(store, err) < 0 ? -1 : orders_read(&store->orders, folder, err);
}

int orders_save(struct store *store, struct error *err)
{
    struct orders *orders = &store->orders;

    if (orders->stored == orders->list.count)
        return 0;
    db_begin_writing(store);
    if (orders->stored == 0)
        db_run(store, db_prepare(store, "DELETE FROM forgotten"));
    for (size_t i = orders->stored; i < orders->list.count; i++) {
        const struct forgetting *order = &orders->list.at[i];

        DB_RUN(store, "INSERT INTO forgotten VALUES (?, ?, ?)", "tti", order->pseudonym,
               order->digest, order->before);
    }
    if (db_finish(store, err) < 0)
        return -1;
    orders->stored = orders->list.count;
    return 0;
}

static bool write_lines(const struct orders *orders, int fd)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (!file) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    ARRAY_FOREACH(order, &orders->list)
        fprintf(file, "%s %s %" PRId64 "\n", order->pseudonym, order->digest, order->before);

    bool written = fflush(file) == 0 && !ferror(file) && fsync(fd) == 0;
    return fclose(file) == 0 && written;
}

int orders_write(const struct orders *orders, const char *folder, struct error *err)
{
    int at = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = 0;

    if (at < 0 ||
        !write_lines(orders, openat(at, ORDERS_FILE ".new",
                                    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600)) ||
        renameat(at, ORDERS_FILE ".new", at, ORDERS_FILE) < 0 || fsync(at) < 0)
        result = error_errno(err, "cannot write %s/" ORDERS_FILE, folder);
    if (at >= 0)
        close(at);
    return result;
}

const struct forgetting *orders_find(const struct orders *orders, const char *user, usec_t start)
{
    char digest[DIGEST_SIZE];

    if (start > orders->latest)
        return NULL;
    make_digest(digest, user);
    ARRAY_FOREACH(order, &orders->list)
        if (start <= order->before && memcmp(order->digest, digest, DIGEST_SIZE) == 0)
            return order;
    return NULL;
}

int64_t orders_apply(const struct orders *orders, struct store *store, struct query *names,
                     order_applier *apply, void *arg)
{
    struct match {
        char user[USER_NAME_SIZE];
        const struct forgetting *order;
    } match;
    ARRAY(struct match) matches = {0};
    char digest[DIGEST_SIZE];
    int64_t total = 0;

    /* All are read first, since applying changes them. */
    while (db_row(store, names)) {
        TEXT_COPY(match.user, db_text(names, 0));
        make_digest(digest, match.user);
        ARRAY_FOREACH(order, &orders->list) {
            match.order = order;
            if (memcmp(order->digest, digest, DIGEST_SIZE) == 0 && array_put(&matches, match) < 0)
                db_fail_memory(store);
        }
    }
    ARRAY_FOREACH(each, &matches)
        total += store->failed ? 0 : apply(store, each->user, each->order, arg);
    array_free(&matches);
    return total;
}
