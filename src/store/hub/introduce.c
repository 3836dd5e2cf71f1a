/* Each stretch is stored once, whichever copy of the ledger and whichever node it comes from. */
#include "store/hub/introduce.h"

#include "util/text.h"

struct newcomer {
    struct store *store;
    struct delivery *delivery;
    const struct page *page;
    size_t count;         /* of its starts */
    size_t unknown;       /* the first after the last that we know */
    usec_t offset;        /* of its clock from ours */
    struct known own;     /* the ledger that has that last one */
    struct known present; /* the ledger that its node had until now */
    bool foreign;         /* the node that had `own` has other GPUs */
};

static int64_t start(const struct newcomer *it, size_t at, int member)
{
    return page_start(it->page, at, member);
}

static void find_own(struct newcomer *it)
{
    int64_t key = 0;

    for (it->unknown = it->count; it->unknown > 0; it->unknown--)
        if ((key = DB_RUN(it->store, "SELECT ledger FROM starts WHERE id = ? AND start_us = ?",
                          "ti", it->page->ledger, start(it, it->unknown - 1, START_ID))))
            break;
    it->own = ledgers_read(it->store, key);
}

/* It is known by its name; or if it has been renamed as well, by a GPU. */
static void find_present(struct newcomer *it)
{
    struct query *gpus = db_query(it->store,
                                  "SELECT count(uuid), count(CASE WHEN uuid = ? THEN 1 END) FROM "
                                  "ledgers l CROSS JOIN devices d "
                                  "WHERE lineage = ? AND d.key > l.key * " LEDGER_KEYS_SQL
                                  " AND d.key < (l.key + 1) * " LEDGER_KEYS_SQL " AND present = 1",
                                  "ti", it->page->gpu, it->own.lineage);
    bool known = db_row(it->store, gpus) && db_int(gpus, 0) > 0 && it->page->gpu[0];
    bool same_gpu = known && db_int(gpus, 1) > 0;

    it->foreign = known && !same_gpu && !text_equal(it->own.node, it->delivery->node);
    it->present = ledgers_read(
        it->store,
        DB_RUN(it->store,
               "SELECT key FROM ledgers WHERE (node = ?1 OR lineage = ?2) AND (live = 1 OR "
               "gap_from_us IS NOT NULL) ORDER BY lineage = ?2 DESC, live DESC, pulled_us DESC",
               "ti", it->delivery->node, same_gpu ? it->own.lineage : 0));
}

/* Whether all that we had read by then is in the newcomer's history. */
static bool follows(const struct newcomer *it, const struct bookmark *bookmark)
{
    for (size_t i = 0; i < it->count; i++)
        if (start(it, i, START_ID) == bookmark->start)
            return bookmark->seen <=
                   (i + 1 < it->count ? start(it, i + 1, START_CHANGE) : it->page->change);
    return false;
}

/* Where that ledger ends by the newcomer's clock. Where the clocks leave doubt, it is the later. */
static usec_t end_of(const struct newcomer *it, const struct known *known)
{
    return max64(known->booked, known->booked - known->offset + it->offset);
}

/* The first unknown start after the end of that ledger; or else the last. */
static size_t first_after(const struct newcomer *it, const struct known *known)
{
    size_t at = it->unknown;

    while (at + 1 < it->count && start(it, at, START_WALL) < end_of(it, known))
        at++;
    return at;
}

static int64_t go_on(const struct newcomer *it, int64_t key, const struct bookmark *bookmark)
{
    char text[BOOKMARK_SIZE];

    bookmark_format(bookmark, text);
    DB_RUN(it->store, "UPDATE ledgers SET bookmark = ? WHERE key = ?", "ti", text, key);
    return key;
}

static int64_t refuse(const struct newcomer *it, const char *why)
{
    struct error text;

    error_set(&text, "its ledger is a copy of the ledger of %s, %s", it->own.node, why);
    db_fail_refused(it->store, text.text);
    return 0;
}

/* The node has been renamed or moved, or has come back. */
static int64_t resume(const struct newcomer *it, struct bookmark bookmark)
{
    const struct delivery *delivery = it->delivery;

    if (!text_equal(it->own.node, delivery->node) && delivery->answers &&
        delivery->answers(it->own.node, delivery->arg))
        return refuse(it, "which answers too");
    /* All is read again if we have ended its jobs meanwhile. */
    bookmark = (struct bookmark){start(it, it->count - 1, START_ID), bookmark.seen,
                                 it->own.live ? bookmark.base : 0, .since = bookmark.since,
                                 .unknown = bookmark.unknown};
    ledgers_note_starts(it->store, it->page, it->unknown, it->count, it->own.key);
    ledgers_make_live(it->store, &it->own, it->delivery);
    return go_on(it, it->own.key, &bookmark);
}

/* A new ledger here, for the starts from `first` up to `end`. Unless it is `whole`, it is of an
 * excerpt that begins with them. */
static struct known add(const struct newcomer *it, size_t first, size_t end, bool whole)
{
    int64_t wish = 0;

    for (size_t i = first; i < end && !wish; i++)
        wish = start(it, i, START_HUB_KEY);

    struct known added = ledgers_add(it->store, it->delivery, it->present.lineage, wish);
    ledgers_note_starts(it->store, it->page, first, end, added.key);
    DB_RUN(it->store, "UPDATE ledgers SET continues = ? WHERE key = ?", "ni", !whole, added.key);
    return added;
}

/* A backup has what we never read. We take that first, and the ledger is then introduced again. */
static int64_t take_past(const struct newcomer *it, int64_t key, struct bookmark read, size_t cut)
{
    ledgers_note_starts(it->store, it->page, it->unknown, cut, key);
    return go_on(it, key,
                 &(struct bookmark){start(it, cut, START_ID), start(it, cut, START_CHANGE),
                                    read.base, .since = read.since,
                                    .until = start(it, cut, START_ID), .unknown = read.unknown});
}

static int64_t take_from(const struct newcomer *it, size_t cut, bool whole)
{
    struct known added = add(it, cut, it->count, whole);
    struct bookmark bookmark = {.start = start(it, it->count - 1, START_ID)};

    if (!whole)
        bookmark.since = start(it, cut, START_ID);
    if (!whole && it->present.key)
        bookmark.unknown = max64(start(it, cut, START_WALL) - end_of(it, &it->present), 0);
    ledgers_make_live(it->store, &added, it->delivery);
    it->delivery->restored = !whole;
    return go_on(it, added.key, &bookmark);
}

/* Its node has had another ledger, or another copy of this one, up to some start. */
static int64_t take_anew(const struct newcomer *it, const struct bookmark *followed)
{
    /* Of a ledger that release 0.1.0 stored, we know only the last start. */
    struct known same = ledgers_read(
        it->store, DB_RUN(it->store, "SELECT key FROM ledgers WHERE id = ? ORDER BY booked_us DESC",
                          "t", it->page->ledger));
    bool diverges = it->own.key && !followed;
    size_t cut = first_after(it, it->present.key || diverges ? &it->present : &same);
    bool separable = start(it, cut, START_RECENT);

    if (followed && separable && followed->base < start(it, cut, START_CHANGE))
        return take_past(it, it->own.key, *followed, cut);
    if (!diverges && same.key)
        return take_from(it, cut, false);
    if (!separable || cut == it->unknown)
        return take_from(it, it->unknown, !diverges);
    return take_past(it, add(it, it->unknown, cut, !diverges).key,
                     (struct bookmark){.since = diverges ? start(it, it->unknown, START_ID) : 0},
                     cut);
}

int64_t introduce(struct store *store, struct delivery *delivery, usec_t offset)
{
    struct newcomer it = {store, delivery, &delivery->page,
                          .count = json_array_size(delivery->page.starts), .offset = offset};

    find_own(&it);
    find_present(&it);

    struct bookmark bookmark = bookmark_parse(it.own.bookmark);
    bool followed = it.own.key && follows(&it, &bookmark);
    if (followed && bookmark.until && it.unknown < it.count && start(&it, it.unknown, START_RECENT))
        return it.own.key;
    if (followed && !it.foreign && (it.own.live || it.own.gap_from))
        return resume(&it, bookmark);
    if (it.unknown >= it.count)
        return refuse(&it, "and has no start of its own: restart gputallyd there");
    /* The original has yet to give us the starts that the two may share. */
    if (followed && it.foreign && it.own.live)
        return take_from(&it, it.count - 1, false);
    return take_anew(&it, followed ? &bookmark : NULL);
}
