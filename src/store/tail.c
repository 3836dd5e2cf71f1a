/* The file is made of 64-bit words, in the machine's byte order:
 *
 *   record   length, hash of the rest, format, commit's book time, its last fact, device...
 *   device   key, cursor's columns, number of facts, fact...
 *   fact     its columns, and its steps, weights and video: each a number, and that many pairs
 *
 * It has two halves, which are filled in turn. So the records that a commit has taken over stay
 * until that commit is on the disk. A zero follows a half's last record. The file is never cut
 * short, since that can wait for the disk. */
#include "store/tail.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "store/schema.h"
#include "store/tables.h"
#include "util/file.h"
#include "util/text.h"

#define HALF      (1 << 16)     /* words; a minute of 8 GPUs takes under 15,000 */
#define WRITEBACK (45 * SECOND) /* by default, the kernel keeps a write to itself for 35 s */

enum {
    AT_LENGTH,
    AT_HASH,
    AT_FORMAT,
    AT_BOOK,
    AT_LAST_FACT,
    HEADER,
};

struct words {
    ARRAY(int64_t) all;
    size_t next, end; /* for reading */
    bool failed;
};

static int64_t hash_of(const int64_t *record)
{
    return (int64_t)text_hash(record + AT_FORMAT,
                              (size_t)(record[AT_LENGTH] - AT_FORMAT) * sizeof(*record));
}

static void put(struct words *words, int64_t word)
{
    words->failed |= array_put(&words->all, word) < 0;
}

static void put_columns(struct words *words, const struct column *columns, const void *from)
{
    for (; columns->name; columns++)
        put(words, *(const int64_t *)((const char *)from + columns->offset));
}

static void put_weights(struct words *words, const weight_list *weights)
{
    put(words, (int64_t)weights->count);
    ARRAY_FOREACH(weight, weights) {
        put(words, weight->job);
        put(words, weight->amount);
    }
}

static void put_fact(struct words *words, const struct fact *fact)
{
    put_columns(words, fact_columns, fact);
    put(words, (int64_t)fact->steps.count);
    ARRAY_FOREACH(step, &fact->steps) {
        put(words, step->end);
        put(words, step->percent);
    }
    put_weights(words, &fact->weights);
    put_weights(words, &fact->video);
}

/* Marks what it takes. If the record is not written, the commit that follows takes it again. */
static void put_device(struct words *words, struct device *device)
{
    int64_t count = 0;

    ARRAY_FOREACH(fact, &device->facts)
        count += !fact->stored;
    if (count == 0 && !device->cursor_dirty && !device->dirty)
        return;
    put(words, device->key);
    put_columns(words, cursor_columns, &device->cursor);
    put(words, count);
    device->cursor_dirty = false;
    device->cursor_in_tail = true;
    ARRAY_FOREACH(fact, &device->facts) {
        if (fact->stored)
            continue;
        put_fact(words, fact);
        fact->stored = fact->in_tail = true;
    }
}

static bool write_at_end(const struct tail *tail, const int64_t *words, size_t count)
{
    size_t size = count * sizeof(*words);

    return pwrite(tail->fd, words, size, (off_t)(tail->end * sizeof(*words))) == (ssize_t)size;
}

bool tail_append(struct store *store, struct ledger *ledger)
{
    struct tail *tail = &store->tail;
    const int64_t header[HEADER] = {0, 0, store->schema->version, tail->book, tail->last_fact};
    struct words words = {0};

    if (!tail->usable || store->damaged || array_reserve(&words.all, 1024) < 0)
        return false;
    for (size_t i = 0; i < HEADER; i++)
        put(&words, header[i]);
    ARRAY_FOREACH(device, &ledger->devices)
        put_device(&words, *device);

    size_t length = words.all.count;
    put(&words, 0);
    words.all.at[AT_LENGTH] = (int64_t)length;
    words.all.at[AT_HASH] = hash_of(words.all.at);
    tail->usable = !words.failed && tail->end % HALF + length < HALF &&
                   write_at_end(tail, words.all.at, length + 1);
    tail->end += tail->usable ? length : 0;
    array_free(&words.all);
    return tail->usable;
}

void tail_restart(struct store *store, usec_t book, int64_t last_fact)
{
    struct tail *tail = &store->tail;

    tail->usable = tail->fd > 0;
    /* The old records name another commit, unless the clock has stood still. */
    if (book == tail->book && last_fact == tail->last_fact) {
        tail->end = tail->first;
        tail->usable = tail->usable && write_at_end(tail, &(int64_t){0}, 1);
    } else if (book - tail->turned >= WRITEBACK) {
        tail->end = tail->end < HALF ? HALF : 0;
        tail->turned = book;
    }
    tail->first = tail->end;
    tail->book = book;
    tail->last_fact = last_fact;
}

static int64_t take(struct words *words)
{
    words->failed |= words->next >= words->end;
    return words->failed ? 0 : words->all.at[words->next++];
}

static void take_columns(struct words *words, const struct column *columns, void *to)
{
    for (; columns->name; columns++)
        *(int64_t *)((char *)to + columns->offset) = take(words);
}

static void take_weights(struct words *words, struct ledger *ledger, weight_list *weights)
{
    for (int64_t left = take(words); left > 0 && !words->failed; left--) {
        int64_t job = take(words), amount = take(words);

        ledger->broken |= array_put(weights, ((struct weight){job, amount})) < 0;
    }
}

/* In the order of their ids, as from the database. It replaces one with the same id. */
static void place_fact(struct ledger *ledger, struct device *device, struct fact *fact)
{
    size_t at = device->facts.count;

    while (at > 0 && device->facts.at[at - 1].id >= fact->id)
        at--;
    if (at < device->facts.count && device->facts.at[at].id == fact->id) {
        fact_release(&device->facts.at[at]);
    } else if (array_push(&device->facts)) {
        memmove(&device->facts.at[at + 1], &device->facts.at[at],
                (device->facts.count - 1 - at) * sizeof(*fact));
    } else {
        fact_release(fact);
        ledger->broken = true;
        return;
    }
    device->facts.at[at] = *fact;
    ledger->last_fact = max64(ledger->last_fact, fact->id);
}

static void take_fact(struct words *words, struct ledger *ledger, struct device *device,
                      int64_t posted)
{
    struct fact fact = {.stored = true, .in_tail = true};

    take_columns(words, fact_columns, &fact);
    fact.booked = fact.id <= posted;
    for (int64_t left = take(words); left > 0 && !words->failed; left--) {
        int64_t end = take(words), percent = take(words);

        ledger->broken |= array_put(&fact.steps, ((struct step){end, (int)percent})) < 0;
    }
    take_weights(words, ledger, &fact.weights);
    take_weights(words, ledger, &fact.video);
    place_fact(ledger, device, &fact);
}

static void take_device(struct words *words, struct ledger *ledger, int64_t posted)
{
    struct device *device = ledger_device(ledger, take(words));

    words->failed |= !device;
    if (!device)
        return;
    take_columns(words, cursor_columns, &device->cursor);
    device->cursor_in_tail = true;
    for (int64_t left = take(words); left > 0 && !words->failed; left--)
        take_fact(words, ledger, device, posted);
}

/* Reads the record that begins at that word, if there is a whole one. */
static bool read_record(int fd, size_t first, struct ledger *ledger, struct words *words)
{
    off_t at = (off_t)(first * sizeof(int64_t));
    int64_t length;

    if (pread(fd, &length, sizeof(length), at) != sizeof(length) || length < HEADER ||
        length >= (int64_t)(HALF - first % HALF))
        return false;
    words->next = HEADER;
    words->end = (size_t)length;
    ledger->broken |= array_reserve(&words->all, words->end) < 0;

    size_t size = words->end * sizeof(int64_t);
    return !ledger->broken && pread(fd, words->all.at, size, at) == (ssize_t)size &&
           hash_of(words->all.at) == words->all.at[AT_HASH];
}

/* Those that follow one commit lie together. */
static void take_records(struct store *store, struct ledger *ledger, struct words *words, size_t at)
{
    struct tail *tail = &store->tail;

    for (; !words->failed && read_record(tail->fd, at, ledger, words); at += words->end) {
        const int64_t *header = words->all.at;

        if (header[AT_FORMAT] != store->schema->version || header[AT_BOOK] != tail->book ||
            header[AT_LAST_FACT] != tail->last_fact)
            continue;
        tail->first = at == tail->end ? tail->first : at;
        tail->end = at + words->end;
        while (words->next < words->end && !words->failed)
            take_device(words, ledger, tail->last_fact);
    }
}

/* Without a file, every save is a commit. */
static int open_file(const char *database)
{
    char path[PATH_MAX];

    if (text_equal(database, STORE_IN_MEMORY))
        return file_anonymous();
    snprintf(path, sizeof(path), "%s" STORE_TAIL, database);
    return open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

void tail_load(struct store *store, struct ledger *ledger, usec_t book, int64_t last_fact)
{
    struct tail *tail = &store->tail;
    int fd = tail->fd > 0 ? tail->fd : open_file(store->path);
    struct words words = {0};

    *tail = (struct tail){fd, fd > 0, .turned = book, .book = book, .last_fact = last_fact};
    take_records(store, ledger, &words, 0);
    take_records(store, ledger, &words, HALF);
    if (words.failed)
        db_fail_damaged(store, "its tail belongs to another ledger");
    array_free(&words.all);
}
